"""The database's tables. Every time is in seconds since the epoch."""

from scheduler.models.accounting import AccountingGroup, ConcurrencyLimit, UserPriority
from scheduler.models.accounts import Token, User
from scheduler.models.apps import App, AppJob
from scheduler.models.attached import (
    AttachedPool,
    PoolOwner,
    RemoteCall,
    RemoteCluster,
    RemoteSlot,
    RemoteUsage,
    Schedd,
)
from scheduler.models.bulk_actions import BulkAction
from scheduler.models.clocks import ClockStep, HostClock
from scheduler.models.configuration import (
    ConfigurationChange,
    ConfigurationSnapshot,
    MachineTag,
    Setting,
    SiteRule,
)
from scheduler.models.dags import Dag, InlineDescription, Node
from scheduler.models.events import Event
from scheduler.models.files import AgentRequest, KeptOutputs, Upload
from scheduler.models.grid import Keyring, Launch
from scheduler.models.interactive import InteractiveRun
from scheduler.models.jobs import AutoCluster, Job, State
from scheduler.models.machines import Machine, Slot
from scheduler.models.negotiation import Drain, NegotiationCycle, Reservation, Submitter
from scheduler.models.notifications import Notification, Watch, Webhook
from scheduler.models.pool import PoolState
from scheduler.models.runs import Run
from scheduler.models.samples import Sample
from scheduler.models.submissions import Cluster, Submission
from scheduler.models.templates import SubmitTemplate
from scheduler.models.usage import UsagePeriod
from scheduler.models.vitals import Histogram, ServerProcess

__all__ = [
    "AccountingGroup",
    "AgentRequest",
    "App",
    "AppJob",
    "AttachedPool",
    "AutoCluster",
    "BulkAction",
    "ClockStep",
    "Cluster",
    "ConcurrencyLimit",
    "ConfigurationChange",
    "ConfigurationSnapshot",
    "Dag",
    "Drain",
    "Event",
    "Histogram",
    "HostClock",
    "InlineDescription",
    "InteractiveRun",
    "Job",
    "KeptOutputs",
    "Keyring",
    "Launch",
    "Machine",
    "MachineTag",
    "NegotiationCycle",
    "Node",
    "Notification",
    "PoolOwner",
    "PoolState",
    "RemoteCall",
    "RemoteCluster",
    "RemoteSlot",
    "RemoteUsage",
    "Reservation",
    "Run",
    "Sample",
    "Schedd",
    "ServerProcess",
    "Setting",
    "SiteRule",
    "Slot",
    "State",
    "Submission",
    "SubmitTemplate",
    "Submitter",
    "Token",
    "Upload",
    "UsagePeriod",
    "User",
    "UserPriority",
    "Watch",
    "Webhook",
]
