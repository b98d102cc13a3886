"""Errors whose message is meant for the user. Each way in turns them into its own kind of answer."""

NOT_YOURS = "It belongs to another user."
"""The cause for which a bulk action skips a job that the user does not control."""


class CarawayError(Exception):
    """The base of them all."""


class BadInput(CarawayError):
    """Text or a value that cannot be accepted, with the line at fault where there is one."""

    def __init__(self, cause: str, line: int | None = None, file: str | None = None) -> None:
        place = f"line {line} of {file}" if line and file else f"line {line}" if line else file
        super().__init__(f"{place}: {cause}" if place else cause)
        self.cause, self.line, self.file = cause, line, file


class NotFound(CarawayError):
    """What was named does not exist."""


class NotAllowed(CarawayError):
    """The user's role does not permit it."""


class Conflict(CarawayError):
    """The present state of things forbids it."""
