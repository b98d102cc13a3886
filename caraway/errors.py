"""Errors whose message is meant for the user. Pages, the API and the commands each render them."""

NOT_YOURS = "It belongs to another user."
"""The cause for which a bulk action skips a job that the user does not control."""


class CarawayError(Exception):
    """The base class of errors that are shown to the user."""


class BadInput(CarawayError):
    """Text or a value that cannot be accepted, with the line at fault where there is one."""

    def __init__(self, cause: str, line: int | None = None, file: str | None = None) -> None:
        location = file
        if line:
            location = f"line {line} of {file}" if file else f"line {line}"
        super().__init__(f"{location}: {cause}" if location else cause)
        self.cause = cause
        self.line = line
        self.file = file


class NotFound(CarawayError):
    """The job, machine or other thing that was named does not exist."""


class NotAllowed(CarawayError):
    """The user is not signed in, or their role does not permit the request."""


class Conflict(CarawayError):
    """The request does not fit the current state, such as releasing a job that is not held."""
