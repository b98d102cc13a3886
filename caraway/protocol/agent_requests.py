"""Agent requests: what an agent may be asked to do as a user, besides runs, and its answer."""

from __future__ import annotations

from msgspec import Struct

from caraway.protocol.basics import Message, Small, Text
from caraway.protocol.files import Destination, Source


class WriteFile(Message, kw_only=True):
    """Replace a file atomically, or append to it. If the agent dies meanwhile, it may append twice."""

    path: str
    text: str
    append: bool = False


class RunScript(Message, kw_only=True):
    """Answered with how it ended, and with the end of what it printed as `text`."""

    command: list[str]
    directory: str
    environment: dict[str, str] = {}


class ResolveSubmit(Message, kw_only=True):
    """Read a submit file as condor_submit does. Answered with a Description's JSON as `text`."""

    file: str
    text: str | None = None  # None: read the file
    directory: str
    environment: dict[str, str] = {}
    before: list[str] = []
    append: list[str] = []
    queue: str | None = None


class ReadDag(Message, kw_only=True):
    """Answered with the JSON of a DAG's Sources as `text`."""

    files: list[str]
    directory: str
    use_dag_dir: bool = False
    config: str = ""
    rescue: int | None = None  # None: the latest


class SupplyInputs(Message, kw_only=True):
    """Send a job's inputs. Answered with a bundle, which only names those whose fingerprint is `known`."""

    sources: list[Source]
    known: list[str]
    most_bytes: int | None


class LandOutputs(Message, kw_only=True):
    """Write a job's outputs to their destination. The agent fetches the bundle by the request's id."""

    destination: Destination


Request = WriteFile | RunScript | ResolveSubmit | ReadDag | SupplyInputs | LandOutputs


class AgentRequest(Struct, kw_only=True):
    """A request, and the Unix account to do it as."""

    id: int
    account: str | None
    request: Request


class AgentRequests(Message, kw_only=True):
    """The requests that this connection has not carried yet. The agent abandons any that is not `open`."""

    new: list[AgentRequest]
    open: list[int]


class Answer(Struct, kw_only=True, omit_defaults=True):
    """The outcome of an agent request. Each kind of request says which fields it fills."""

    error: Text = ""  # why it could not be done
    errno: Small = 0
    exit_code: Small | None = None
    signal: Small | None = None
    text: str = ""
