from scheduler.models.accounting import AccountingGroup
from scheduler.models.accounts import Token, User
from scheduler.models.configuration import Setting
from scheduler.models.events import Event
from scheduler.models.jobs import Job, Shape, State
from scheduler.models.machines import Machine, Slot
from scheduler.models.pool import PoolState
from scheduler.models.runs import Run
from scheduler.models.submissions import Cluster, Submission

__all__ = [
    "AccountingGroup",
    "Cluster",
    "Event",
    "Job",
    "Machine",
    "PoolState",
    "Run",
    "Setting",
    "Shape",
    "Slot",
    "State",
    "Submission",
    "Token",
    "User",
]
