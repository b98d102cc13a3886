"""What an agent is told about a run: the job's ad, worked out into a command, an environment and files."""

from __future__ import annotations

import errno
import logging
import signal
from collections.abc import Mapping
from functools import cache
from typing import Any

from django import db

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.arguments import job_arguments, job_environment
from caraway.language.interactive import is_interactive
from caraway.language.submit.commands.table import REFUSED_ATTRIBUTES
from caraway.language.submit.commands.unsupported import check_attributes
from caraway.language.values import Ad, is_true, lowered, quote
from caraway.protocol import SCRATCH, EnvironmentFile, Failure, Route, RunSpec
from caraway.protocol.hold_codes import HoldCode
from scheduler.config import scratch_mounts
from scheduler.config.gpus import cuda_name
from scheduler.execution import apps, interactive, prefetch
from scheduler.execution.containers import container_of
from scheduler.execution.run_resources import resources_of
from scheduler.files import checkpoints, credentials, space, undelivered
from scheduler.files.plans import FilePlan
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd, whole_ad
from scheduler.models import Job, Machine, Run, State

log = logging.getLogger(__name__)

DEFAULT_GRACE_SECONDS = 600.0
_CHECKED_AT_START = frozenset({*REFUSED_ATTRIBUTES, "requestgpus"})
THREAD_VARIABLES = (
    "CUBACORES", "GOMAXPROCS", "JULIA_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS", "PYTHON_CPU_COUNT", "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS", "TF_NUM_THREADS",
)  # fmt: skip


def run_specs(runs: list[Run]) -> list[RunSpec]:
    """One for each run. A job that cannot start gets a spec with a failure, which the agent reports back."""
    domains = _access_point_domains(runs)
    reason_not_to_start = cache(space.reason_not_to_start)
    specs = []
    for run in runs:
        try:
            machine_ad = _machine_ad(run)
            plan = _file_plan(run, machine_ad, domains)
            reason = reason_not_to_start(run.job.owner_id) if plan.route is Route.KEPT else ""
            if reason:
                failure = Failure(reason=reason, code=HoldCode.TransferOutputError, subcode=errno.EDQUOT)
                specs.append(RunSpec(**_identity(run), failure=failure))
            else:
                specs.append(_spec(run, plan, machine_ad))
        except BadInput as error:
            specs.append(_failed_spec(run, str(error)))
        except db.Error:  # which is no fault of the job's: the agent connects again, and gets its orders
            raise
        except Exception as error:  # one job must not keep the others from starting
            log.exception("Cannot work out how to run job %s", run.job.label)
            specs.append(_failed_spec(run, repr(error)))
    return specs


def _access_point_domains(runs: list[Run]) -> dict[int | None, str]:
    """The FileSystemDomain of each run's access point, by machine id."""
    domains: dict[int | None, str] = {None: "", **{run.machine_id: run.machine.domain for run in runs}}
    others = {run.job.cluster.access_point_id for run in runs} - domains.keys()
    if others:
        domains |= {machine.id: machine.domain for machine in Machine.objects.filter(id__in=others)}
    return domains


def file_plan(run: Run) -> FilePlan:
    """How the run's files move."""
    return _file_plan(run, _machine_ad(run), _access_point_domains([run]))


def _file_plan(run: Run, machine_ad: Ad, domains: Mapping[int | None, str]) -> FilePlan:
    access_point_domain = domains[run.job.cluster.access_point_id]
    job = lifecycle.as_if_started(run.job, run) if run.is_prefetched else run.job
    return FilePlan(job, lowered(machine_ad), (run.machine.domain, access_point_domain))


def _machine_ad(run: Run) -> Ad:
    """The ad of the run's slot. For a partitionable slot, that of the dynamic slot that the run has."""
    ad: Ad = dict(run.slot.ad) if run.slot else {"Machine": quote(run.machine.name)}
    ad |= {"Name": quote(run.host), "State": '"Claimed"', "Activity": '"Busy"'}
    if run.slot and run.slot.partitionable:
        ad.pop("PartitionableSlot", None)
        ad |= {"DynamicSlot": "true", "SlotType": '"Dynamic"'}
        ad |= {"Cpus": str(run.cpus), "Memory": str(run.memory_mb), "Disk": str(run.disk_kb)}
        for resource in run.slot.resources:
            ad[_spelling(run, resource)] = str(run.resources.get(resource, 0))
        for resource in run.slot.devices:
            ad[f"Assigned{_spelling(run, resource)}"] = quote(",".join(run.devices.get(resource, ())))
    return ad


def _spelling(run: Run, resource: str) -> str:
    """A resource's name as the slot's ad spells it."""
    names = run.slot.ad if run.slot else ()
    return next((name for name in names if name.lower() == resource), resource)


def _identity(run: Run) -> dict[str, Any]:
    """The fields that every RunSpec has, even one that only reports a failure."""
    patience = prefetch.patience_seconds(run)
    return {"id": run.id, "job": run.job.label, "slot_index": run.slot_index, "patience_seconds": patience}


def _spec(run: Run, plan: FilePlan, machine_ad: Ad) -> RunSpec:
    ad = whole_ad(plan.job)
    # Checked again here: they may be expressions, or have been stored by a release that accepted them
    if plan.ad.stores_any(_CHECKED_AT_START):
        to_check = {name: text for name, text in ad.items() if name.lower() in _CHECKED_AT_START}
        check_attributes(to_check, plan.ad)
    environment = _environment(run, job_environment(plan.text("Env"), plan.text("Environment")))
    if terminal := interactive.terminal_of(plan):
        environment["TERM"] = terminal.term
    if own_credentials := credentials.of(plan):
        environment |= own_credentials.environment(SCRATCH)
    spec = RunSpec(
        **_identity(run),
        account=run.job.owner.unix_account or None,
        owner=run.job.owner.username,
        executable=plan.executable,
        arguments=job_arguments(plan.text("Args"), plan.text("Arguments")),
        environment=environment,
        directory=plan.directory,
        input=plan.input,
        output=plan.stream_path("stdout"),
        error=plan.stream_path("stderr"),
        appends=plan.appends,
        stack_bytes=_stack_bytes(plan.ad),
        core_bytes=_bytes(plan.ad, "CoreSize"),
        soft_signal=_signal(plan.ad, "KillSig") or signal.SIGTERM.value,
        grace_seconds=_grace_seconds(run, plan.ad),
        lease_seconds=run.lease_seconds,
        job_ad=_ad_text(ad),
        machine_ad=_ad_text(machine_ad),
        transfer=plan.transfer(),
        container=container_of(plan),
        credentials=own_credentials,
        environment_file=_environment_file(plan),
        checkpointing=checkpoints.checkpointing_of(plan.ad),
        interactive=interactive.plan_of(plan.ad),
        terminal=terminal,
        resources=resources_of(run, plan.ad),
        gpus=_gpus(run),
        keeps_relative_executable=is_true(plan.ad.value("PreserveRelativeExecutable")),
        mount_under_scratch=_mount_under_scratch(run, ad, machine_ad),
        earlier_status=undelivered.status_of(run.job),
    )
    apps.make_app(spec, plan)
    return spec


def _gpus(run: Run) -> list[str]:
    return [cuda_name(device) for device in run.devices.get("gpus", ())]


def _mount_under_scratch(run: Run, ad: Ad, machine_ad: Ad) -> list[str]:
    """As in HTCondor, a job of the local universe sees the access point's own folders."""
    expression = run.slot and run.machine.settings and run.machine.agent_settings.mount_under_scratch
    if not expression:
        return []
    return scratch_mounts.folders_for(expression, lowered(ad), lowered(machine_ad))


def _environment_file(plan: FilePlan) -> EnvironmentFile | None:
    environment = plan.environment()
    if environment is None:
        return None
    if container_of(plan):  # which only an edit can bring about
        raise BadInput("A job has either an image or an environment_file.")
    return EnvironmentFile(
        name=plan.text("EnvironmentFile"),
        path=environment.path,
        folder=environment.folder,
        was_held=bool(plan.ad.number("NumHolds")),
    )


def _bytes(ad: JobAd, attribute: str) -> int | None:
    size = ad.value(attribute)
    if size is None:
        return None
    if not isinstance(size, int | float) or not abs(size) < 2**63:
        raise BadInput(f"{attribute} must be a number of bytes.")
    return int(size)


def _stack_bytes(ad: JobAd) -> int | None:
    """As in HTCondor, zero or less is no limit."""
    size = _bytes(ad, "StackSize")
    return size if size and size > 0 else None


def _environment(run: Run, own: dict[str, str]) -> dict[str, str]:
    """The job's own values win, except for the devices, which are not its to choose."""
    environment = dict.fromkeys(THREAD_VARIABLES, str(max(run.cpus, 1))) if run.slot else {}
    environment |= own
    environment |= {"BATCH_SYSTEM": "HTCondor", "_CONDOR_SLOT": run.host.partition("@")[0]}
    for resource in run.slot.devices if run.slot else ():
        assigned = ",".join(run.devices.get(resource, ()))
        environment[f"_CONDOR_Assigned{_spelling(run, resource)}"] = assigned
        if resource == "gpus":
            environment["CUDA_VISIBLE_DEVICES"] = ",".join(_gpus(run))
    return environment


def stop_signals(jobs: list[Job]) -> dict[int, int]:
    """By run id, the signal that a held or removed job has asked to be stopped with."""
    attributes: dict[int, str] = {State.HELD: "HoldKillSig", State.REMOVED: "RemoveKillSig"}
    by_run = {}
    for job in jobs:
        if job.run_id and job.state in attributes:
            number = _signal(JobAd(job), attributes[job.state])
            if number:
                by_run[job.run_id] = number
    return by_run


def _signal(ad: JobAd, attribute: str) -> int | None:
    value = ad.value(attribute)
    if isinstance(value, str):
        value = signal.Signals.__members__.get(f"SIG{value.upper().removeprefix('SIG')}")
    return int(value) if isinstance(value, int) and 0 < value < signal.NSIG else None


def _grace_seconds(run: Run, ad: JobAd) -> float:
    """The time between the soft signal and the kill: what the job asks, within what the machine allows."""
    allowed = classads.evaluate(run.slot.ad.get("MachineMaxVacateTime", "undefined")) if run.slot else None
    most = allowed if isinstance(allowed, int | float) and allowed >= 0 else DEFAULT_GRACE_SECONDS
    asked = ad.number("JobMaxVacateTime")
    if asked is None:
        asked = ad.number("KillSigTimeout")
    if asked is not None and asked >= 0:
        return float(min(asked, most))
    return float(min(most, interactive.LONGEST_GRACE_SECONDS) if is_interactive(ad) else most)


def _ad_text(ad: Ad) -> str:
    return "".join([f"{name} = {text}\n" for name, text in ad.items()])


def _failed_spec(run: Run, cause: str) -> RunSpec:
    reason = f"Cannot start the job on {run.host}: {cause}"[:4000]
    return RunSpec(
        **_identity(run),
        failure=Failure(reason=reason, code=HoldCode.FailedToCreateProcess.value, subcode=errno.EINVAL),
    )
