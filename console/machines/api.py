"""Listing machines and slots, and adding, draining, turning off or removing a machine."""

from typing import Any, Literal

from django.http import HttpResponse
from ninja import Body, Router, Status

from console.common.json_values import encodable
from console.common.rest.auth import QUERY, ApiRequest
from console.common.rest.wire import Input, Key, Limit, Moment, Next, Output, PoolName, Rows, json_response
from console.machines.invitations import invite
from scheduler.accounts import access
from scheduler.execution import faults, occupancy, slot_ads
from scheduler.models import Machine
from scheduler.operations import drains, machines
from scheduler.remote import sources

router = Router(tags=["Machines"])


class SlotQuery(Input):
    constraint: str = ""
    columns: list[str] | None = None
    """Attributes or expressions. With null, whole ads."""
    raw: bool = False
    """Give each attribute's source text in place of its value."""
    pool: PoolName = ""


class NewMachine(Input):
    name: str
    file_system_domain: str = ""
    is_access_point: bool = False


class Invitation(Output):
    name: str
    token: str
    """Its agent's. Given this once, and not stored."""
    command: str
    """To run on the machine, in a root shell."""
    warning: str


class MachineFault(Output):
    reason: str
    owner: str | None
    """The one user whose jobs it is set aside for. With null, it takes nobody's."""
    since: Moment
    retry_at: Moment | None
    """When it is given jobs again. With null, as soon as its agent finds the fault fixed."""


class MachineSummary(Output):
    name: str
    status: occupancy.Status
    file_system_domain: str
    is_access_point: bool
    version: str
    last_contact: Moment | None
    load: float
    cpus: int
    used_cpus: int
    memory_mb: int
    used_memory_mb: int
    """Reserved for its jobs, whatever they use of it."""
    jobs: int
    interactive_room: dict[str, int]
    """What it keeps for interactive jobs, by resource. Memory is in megabytes, and disk in kilobytes."""
    faults: list[MachineFault]
    """Why it is set aside, if it is."""


class MachinePage(Output):
    machines: list[MachineSummary]
    next: Next


class TurnOff(Input):
    pace: Literal["peaceful", "graceful", "quick", "fast"] = "graceful"
    """Its jobs finish, retire, get their soft signal now, or are killed now."""
    reason: str = ""


class NewDrain(TurnOff):
    resume: bool = False
    """Take jobs again once it is empty."""


class MachineMode(Output):
    name: str
    mode: Literal["on", "draining", "off"]


def _summary(entry: occupancy.Occupancy) -> dict[str, Any]:
    of_machine = ("name", "is_access_point", "version", "last_contact", "load")
    of_occupancy = ("status", "cpus", "used_cpus", "memory_mb", "used_memory_mb", "jobs")
    return (
        {name: getattr(entry.machine, name) for name in of_machine}
        | {name: getattr(entry, name) for name in of_occupancy}
        | {"file_system_domain": entry.machine.domain}
        | {"interactive_room": entry.interactive_room.kept}
        | {"faults": [_fault(fault) for fault in entry.faults]}
    )


def _fault(fault: faults.Fault) -> dict[str, Any]:
    retry_at = None if fault.self_checked else fault.retry_at
    return {"reason": fault.reason, "owner": fault.owner or None, "since": fault.since, "retry_at": retry_at}


@router.post("/slots/query", response=Rows, auth=QUERY)
def query_slots(request: ApiRequest, query: Body[SlotQuery] = SlotQuery()) -> HttpResponse:  # noqa: B008
    """The slots as condor_status lists them, each row led by the slot's name. One page holds them all."""
    ads = sources.named(query.pool).slot_ads()
    rows = slot_ads.query(ads, query.constraint, query.columns, query.raw)
    return json_response({"rows": [list(map(encodable, row)) for row in rows], "next": None})


@router.get("/machines", response=MachinePage)
def list_machines(
    request: ApiRequest, limit: Limit = 1000, cursor: Key = 0, pool: PoolName = ""
) -> HttpResponse:
    found = sources.named(pool).machines_after(cursor, limit + 1)
    next_cursor = str(found[limit - 1].machine.id) if len(found) > limit else None
    return json_response({"machines": [_summary(entry) for entry in found[:limit]], "next": next_cursor})


@router.post("/machines", response={201: Invitation})
def add_machine(request: ApiRequest, new: NewMachine) -> Status[dict[str, str]]:
    """For admins."""
    access.require_admin(request.user)
    return Status(201, invite(request, **new.model_dump()))


@router.get("/machines/{name}", response=MachineSummary)
def get_machine(request: ApiRequest, name: str) -> dict[str, Any]:
    (entry,) = occupancy.occupancies(Machine.objects.filter(id=occupancy.find_machine(name).id))
    return _summary(entry)


@router.post("/machines/{name}/drain", response=MachineMode, tags=["Negotiation"])
def drain_machine(request: ApiRequest, name: str, terms: Body[NewDrain] = NewDrain()) -> Machine:  # noqa: B008
    """For operators, as are the four below."""
    return drains.drain(request.user, name, terms.pace, terms.reason, terms.resume)


@router.post("/machines/{name}/cancel-drain", response=MachineMode, tags=["Negotiation"])
def cancel_machine_drain(request: ApiRequest, name: str) -> Machine:
    return drains.cancel_drain(request.user, name)


@router.post("/machines/{name}/off", response=MachineMode, tags=["Negotiation"])
def turn_machine_off(request: ApiRequest, name: str, terms: Body[TurnOff] = TurnOff()) -> Machine:  # noqa: B008
    return drains.turn_off(request.user, name, terms.pace, terms.reason)


@router.post("/machines/{name}/on", response=MachineMode, tags=["Negotiation"])
def turn_machine_on(request: ApiRequest, name: str) -> Machine:
    return drains.turn_on(request.user, name)


@router.post("/machines/{name}/remove", response=MachineSummary)
def remove_machine(request: ApiRequest, name: str) -> dict[str, Any]:
    """Take a machine that is gone for good off the lists. It is back if its agent connects."""
    return get_machine(request, machines.remove(request.user, name).name)
