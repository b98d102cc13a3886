"""What a back end must be able to do, and how it reports on a launch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from caraway.language.values import Ad
from caraway.protocol import Usage
from caraway.protocol.hold_codes import HoldCode
from scheduler.models import Launch


class RemoteState(StrEnum):
    ABSENT = "absent"  # there is no trace of the launch and it never got a remote id, so it may be made
    MISSING = "missing"  # there is no trace of the launch, though it has a remote id
    WAITING = "waiting"
    RUNNING = "running"
    HELD = "held"  # someone at the other end has stopped it, and may let it go on
    ENDING = "ending"  # neither running nor over
    EXITED = "exited"
    FAILED = "failed"  # ended by something other than the job itself


@dataclass(frozen=True)
class RemoteStatus:
    """What a poll found out about one launch."""

    state: RemoteState
    remote_id: str = ""
    gone: bool = False
    """Nothing of the launch is left at the other end, or can still appear there."""
    attributes: Ad = field(default_factory=dict)
    """To set in the job's ad."""
    host: str = ""
    reason: str = ""
    """With `code` and `subcode`, the job's hold reason if the launch is held, failed or missing."""
    code: int = HoldCode.Unspecified
    subcode: int = 0
    exit_code: int | None = None
    exit_signal: int | None = None
    usage: Usage | None = None
    wall_seconds: float | None = None


class Backend(ABC):
    """One user's access to one grid resource.

    Each method that calls the resource is safe to repeat, has a time-out, and fails with a RemoteError of
    scheduler/remote/errors.py. The grid manager does the batching, the retries and the records.
    """

    can_hold: ClassVar[bool] = False
    """Whether it has `set_held`. If not, a hold cancels the launch, and the release makes another."""
    consistent_after: ClassVar[float] = 0
    """Seconds for which its answers may leave out a launch that exists."""

    @classmethod  # noqa: B027
    def check_address(cls, address: Sequence[str]) -> None:
        """Raise unless jobs may go to this address: the words of `grid_resource` after the first.

        It is asked at submission, and again before each launch. It makes no call.
        """

    @classmethod
    @abstractmethod
    def check_credentials(
        cls, owner_id: int, address: Sequence[str], ad: Mapping[str, str], files: Mapping[str, str]
    ) -> None:
        """Raise at submission unless the user has what a launch will need. It makes no call.

        `files` has the text of the private files that were read on the submitter's side, by path.
        """

    @classmethod
    def key_files(cls, ad: Mapping[str, str]) -> list[str]:
        """The paths of the job's own credentials, if it has any. Jobs that differ in them share no call."""
        return []

    @abstractmethod
    def __init__(self, launch: Launch) -> None:
        """Find the launch's credentials, without making a call."""

    @abstractmethod
    def launch(self, launch: Launch) -> str:
        """Start the job there, marked with `launch.token`, and return its remote id."""

    @abstractmethod
    def poll(self, launches: Sequence[Launch]) -> dict[str, RemoteStatus]:
        """The status of each launch, by token. One of which nothing can be said yet is left out."""

    @abstractmethod
    def cancel(self, launches: Sequence[Launch]) -> None:
        """Ask for the launches to be ended and cleared away. A later poll says when they are gone."""

    def set_held(self, launches: Sequence[Launch], held: bool) -> None:
        raise NotImplementedError

    def collect(self, launch: Launch) -> None:  # noqa: B027
        """Bring back the outputs of a launch that has exited, if it can have any."""

    def billed(self) -> dict[str, str]:
        """All that bears this pool's mark there and costs money: each one's token, by remote id.

        A sweep cancels those that belong to no open launch.
        """
        return {}
