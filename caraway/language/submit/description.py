"""A parsed submit description, with everything from the submitter's machine that its jobs need."""

from __future__ import annotations

from typing import Any, NamedTuple

from caraway.errors import BadInput
from caraway.language.submit import limits
from caraway.language.submit.platforms import Platform


class Setting(NamedTuple):
    """One `name = value`, with its macros not yet expanded. `+Name` is spelt `MY.Name`."""

    name: str
    value: str
    line: int | None = None
    file: str | None = None


class Statement(NamedTuple):
    """A queue statement, with the settings made since the one before it."""

    settings: list[Setting]
    repeats: int
    variables: list[str]
    rows: list[str] | None
    """None for a plain `queue N`."""
    first_index: int = 0
    index_step: int = 1
    """The slice's start and step, which give each row its $(ItemIndex)."""

    @property
    def jobs(self) -> int:
        return self.repeats * (1 if self.rows is None else len(self.rows))


class Description(NamedTuple):
    statements: list[Statement]
    warnings: list[str]
    file: str | None
    directory: str | None
    """The submit folder, or None for text that was sent to the server."""
    environment: dict[str, str] | None
    """The submitter's environment variables that `$ENV` and `getenv` ask for."""
    sizes: dict[str, int]
    """KiB by absolute path, as `check_local_files` found them."""
    seed: int
    """Makes the submitter and the server draw the same random values."""
    private: dict[str, str]
    """EC2 keys and user data by path, as `check_local_files` read them. They are stored only encrypted."""
    platform: Platform | None = None
    """The submitter's platform. For text sent to the server, that of its uploaded program, if any."""
    environment_inputs: dict[str, list[str]] | None = None
    """By the path of an environment file, the relative paths that it names, from the job's folder."""

    @property
    def count(self) -> int:  # type: ignore[override]
        """How many jobs it queues."""
        return sum(statement.jobs for statement in self.statements)

    def to_json(self) -> dict[str, Any]:
        statements = [[[list(setting) for setting in settings], *rest] for settings, *rest in self.statements]
        return self._asdict() | {"statements": statements}

    @classmethod
    def from_json(cls, data: object) -> Description:
        """Rebuild what `to_json` gave. The data comes from a client, so all of it is validated."""
        import msgspec

        try:
            fields = msgspec.convert(data, dict[str, Any])
            # An agent's answer that release 0.1.0 stored has no `platform`
            description = msgspec.convert([fields.get(name) for name in cls._fields], cls)
            encoded = msgspec.json.encode(description)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise BadInput(f"The parsed description is malformed: {error}.") from None
        if b"\\u0000" in encoded.replace(b"\\\\", b""):
            raise BadInput("The parsed description holds a NUL character.")
        description._check()
        return description

    def _check(self) -> None:
        if self.directory is not None and not self.directory.startswith("/"):
            raise BadInput("The submit folder must be an absolute path.")
        if not all(0 <= size < 2**50 for size in self.sizes.values()):
            raise BadInput("The parsed description gives a file an impossible size.")
        if len(self.statements) > limits.MAX_QUEUE_STATEMENTS:
            raise BadInput(f"There are more than {limits.MAX_QUEUE_STATEMENTS:,} queue statements.")
        if sum(len(statement.settings) for statement in self.statements) > limits.MAX_LINES:
            raise BadInput(f"The description has more than {limits.MAX_LINES:,} lines.")
        for statement in self.statements:
            numbers = (statement.repeats, statement.first_index, statement.index_step)
            if not all(0 <= n < 2**31 for n in numbers) or len(statement.variables) > limits.MAX_VARIABLES:
                raise BadInput("The parsed description has a malformed queue statement.")
        check_count(self.count)


def check_count(jobs: int) -> None:
    if jobs > limits.MAX_JOBS:
        raise BadInput(
            f"This would queue {jobs:,} jobs, and the limit for one cluster is {limits.MAX_JOBS:,}."
        )
