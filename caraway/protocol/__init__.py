"""What an agent and the server say to each other, as JSON text frames on one WebSocket.

The agent connects to PATH with `Authorization: Bearer TOKEN`, sends Hello, and is answered by Welcome or
Refused. Any message may be lost with its connection, so each is safe to repeat, and Hello lets both sides
start afresh. Files, and most answers to agent requests, go over HTTP: see console/files/agent_api.py.

Each of these additions raises VERSION:

- A message to the agent is a class in messages.py and a member of `FromServer`. console/live/agents.py sends
  it, and `Agent._receive` in caraway/agent/agent.py handles it.
- A message from the agent is a member of `FromAgent`, and console/live/agents.py handles it.
- An order about a run is a field of `Orders`. scheduler/execution/orders.py derives it, and
  caraway/agent/runs/manager.py obeys it.
- A machine knob that the agent acts on is a field of `MachineSettings`, which the agent reads from
  `Runs.settings`.
- Work that is done as a user, and has an answer, is a class in agent_requests.py and a member of `Request`.
  caraway/agent/requests/handlers.py does it.
- Bytes that a client waits for travel on a stream: see streams.py.

A new hold code goes in hold_codes.py, and needs no new VERSION.
"""

from caraway.protocol.agent_requests import (
    AgentRequest,
    AgentRequests,
    Answer,
    LandOutputs,
    ReadDag,
    Request,
    ResolveSubmit,
    RunScript,
    SupplyInputs,
    WriteFile,
)
from caraway.protocol.basics import Amount, Message, Seconds, Small, Text
from caraway.protocol.containers import SENT_IMAGE, Container
from caraway.protocol.credentials import CREDENTIALS_FOLDER, Credentials
from caraway.protocol.environment_file import EnvironmentFile
from caraway.protocol.files import (
    DEFAULT_PATH,
    LANDED_LENGTH,
    MOST_LEFT_BEHIND,
    SCRATCH,
    STREAMS,
    Checkpointing,
    Delivery,
    Destination,
    Route,
    Source,
    Transfer,
)
from caraway.protocol.machine_settings import HealthCheck, MachineSettings
from caraway.protocol.messages import (
    PATH,
    POOL_HEADER,
    VERSION,
    Accounts,
    Blame,
    CapabilitiesChanged,
    Capability,
    Ended,
    Ending,
    Failure,
    FromAgent,
    FromServer,
    Goodbye,
    Hardware,
    Health,
    Heartbeat,
    Hello,
    LogEntries,
    LogEntry,
    LogError,
    LogWritten,
    Orders,
    Progress,
    Recorded,
    Refused,
    Renewed,
    Report,
    Reports,
    Resolved,
    RunSpec,
    Started,
    Welcome,
    decode_from_agent,
    decode_from_server,
    decode_hello,
    encode,
)
from caraway.protocol.streams import OpenStreamLink
from caraway.protocol.url_files import UrlInput, UrlTransfer
from caraway.protocol.usage import CEDAR, Checkpoints, Moved, TransferStats, Usage

__all__ = [
    "CEDAR",
    "CREDENTIALS_FOLDER",
    "DEFAULT_PATH",
    "LANDED_LENGTH",
    "MOST_LEFT_BEHIND",
    "PATH",
    "POOL_HEADER",
    "SCRATCH",
    "SENT_IMAGE",
    "STREAMS",
    "VERSION",
    "Accounts",
    "AgentRequest",
    "AgentRequests",
    "Amount",
    "Answer",
    "Blame",
    "CapabilitiesChanged",
    "Capability",
    "Checkpointing",
    "Checkpoints",
    "Container",
    "Credentials",
    "Delivery",
    "Destination",
    "Ended",
    "Ending",
    "EnvironmentFile",
    "Failure",
    "FromAgent",
    "FromServer",
    "Goodbye",
    "Hardware",
    "Health",
    "HealthCheck",
    "Heartbeat",
    "Hello",
    "LandOutputs",
    "LogEntries",
    "LogEntry",
    "LogError",
    "LogWritten",
    "MachineSettings",
    "Message",
    "Moved",
    "OpenStreamLink",
    "Orders",
    "Progress",
    "ReadDag",
    "Recorded",
    "Refused",
    "Renewed",
    "Report",
    "Reports",
    "Request",
    "ResolveSubmit",
    "Resolved",
    "Route",
    "RunScript",
    "RunSpec",
    "Seconds",
    "Small",
    "Source",
    "Started",
    "SupplyInputs",
    "Text",
    "Transfer",
    "TransferStats",
    "UrlInput",
    "UrlTransfer",
    "Usage",
    "Welcome",
    "WriteFile",
    "decode_from_agent",
    "decode_from_server",
    "decode_hello",
    "encode",
]
