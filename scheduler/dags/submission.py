"""Accepting a DAG: its nodes are stored, and then published together with its controller."""

from __future__ import annotations

import posixpath
import time
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from caraway.errors import BadInput, Conflict
from caraway.language.arguments import join_arguments
from caraway.language.dag import limits
from caraway.language.dag.reader import read_sources
from caraway.language.dag.workflow import Kind, Options, Sources, Workflow
from caraway.language.submit import Description, literal_text, parse
from caraway.language.values import Ad
from scheduler import signals
from scheduler.dags import storage, uploaded_dags
from scheduler.dags.counts import status_attributes
from scheduler.jobs import deferral, lifecycle
from scheduler.jobs.ledger import Ledger
from scheduler.models import Cluster, Dag, Job, Machine, State, Submission, Upload, User
from scheduler.models.jobs import in_cluster, job_key
from scheduler.models.submissions import MAX_NAME, Universe
from scheduler.submit import clusters, environments, uploads

# For each attribute of the controller: the option that sets it, and DAGMan's default
_THROTTLES = {
    "DAGMan_MaxJobs": ("max_jobs", 0),
    "DAGMan_MaxIdle": ("max_idle", 1000),
    "DAGMan_MaxPreScripts": ("max_pre", 20),
    "DAGMan_MaxPostScripts": ("max_post", 20),
}
_INHERITED = ("accounting_group", "accounting_group_user")


@dataclass(frozen=True)
class DagLocation:
    """Where a DAG's files are: in a folder of an access point, or else of its submission's upload."""

    access_point: Machine | None = None
    directory: str = ""
    environment: dict[str, str] = field(default_factory=dict)


def accept(
    by: User,
    sources: Sources,
    options: Options,
    location: DagLocation,
    *,
    name: str = "",
    idempotency_key: str = "",
    request_digest: str = "",
    into: Submission | None = None,
    parent: Dag | None = None,
    resumes: Dag | None = None,
    attributes: Ad | None = None,
    on_publish: clusters.OnPublish | None = None,
    asked_by: User | None = None,
    reason: str = "",
    rerun_of: int | None = None,
) -> clusters.Receipt:
    """Queue the DAG, or raise and queue nothing.

    `resumes` is an earlier run, whose done nodes are not run again. `parent` is given for a sub-DAG.
    `rerun_of` is the id of a failed submission that it repeats, which is looked for on an access point.
    The other keyword arguments are those of `clusters.submit`, and apply to the DAG's controller.
    """
    if parent and parent.depth >= limits.MAX_NESTING:
        raise BadInput(f"Sub-DAGs nest more than {limits.MAX_NESTING} deep.")
    if not by.unix_account and location.access_point:
        raise Conflict("An admin must give you a Unix account before an access point can read your files.")
    workflow = read_sources(sources, options)
    effective = _effective_options(options, workflow)
    description = _controller_description(sources.files, effective, workflow, location)
    dag = Dag(
        owner=by,
        parent=parent,
        depth=parent.depth + 1 if parent else 0,
        access_point=location.access_point,
        directory=location.directory,
        files=sources.files,
        options=msgspec.to_builtins(replace(options, always_run_post=bool(effective.always_run_post))),
        environment=location.environment | workflow.variables,
        inherited=parent.inherited if parent else _inherited_commands(options),
        resumed_from=sources.rescue,
        next_rescue=min(sources.latest_rescue + 1, limits.MAX_RESCUE),
        created_at=time.time(),
    )
    if location.access_point and into is None:
        rerun_of = rerun_of or _submission_repeated(dag, workflow)

    def publish(ledger: Ledger, cluster: Cluster) -> None:
        _refuse_if_already_running(dag)
        if deferral.applies_to(cluster.lowered_ad):
            raise BadInput("A DAG cannot be deferred as a whole. Defer its first nodes.")
        dag.submission_id = cluster.submission_id
        dag.controller = cluster
        dag.due_at = 0
        dag.save()
        if rerun_of:
            Submission.objects.filter(id=cluster.submission_id).update(rerun_of=rerun_of)
        (controller,) = ledger.load(Job.objects.filter(in_cluster(cluster.id)))
        lifecycle.show_dag_status(ledger, controller, status_attributes(dag))
        if controller.state == State.IDLE:
            lifecycle.start_controller(ledger, controller)
        ledger.wake(signals.ADVANCE_DAGS)
        if on_publish:
            on_publish(ledger, cluster)

    forced = {"JobUniverse": str(Universe.SCHEDULER.value), "LeaveJobInQueue": "true"}
    forced |= {attribute: str(getattr(effective, option)) for attribute, (option, _) in _THROTTLES.items()}
    forced |= environments.marked(location.environment if location.access_point else None)
    try:
        storage.store(dag, workflow, resumes)
        receipt = clusters.submit(
            by,
            description,
            name=name or options.batch_name or posixpath.basename(sources.files[0])[:MAX_NAME],
            access_point=location.access_point,
            idempotency_key=idempotency_key,
            request_digest=request_digest,
            into=into,
            attributes=forced | (attributes or {}),
            on_publish=publish,
            asked_by=asked_by,
            reason=reason,
        )
    finally:
        storage.discard_if_hidden(dag)
    return replace(
        receipt, warnings=workflow.warnings + receipt.warnings + script_warnings(workflow, location)
    )


def accept_upload(
    by: User,
    upload: Upload,
    files: list[str],
    options: Options,
    name: str = "",
    idempotency_key: str = "",
    request_digest: str = "",
) -> clusters.Receipt:
    """`accept`, for DAG files that are in an upload. The new submission takes the upload."""
    sources = uploaded_dags.sources_in(upload, "", files, options)
    return accept(
        by,
        sources,
        options,
        DagLocation(),
        name=name,
        idempotency_key=idempotency_key,
        request_digest=request_digest,
        on_publish=uploads.attaching(upload),
    )


def _effective_options(options: Options, workflow: Workflow) -> Options:
    """A flag overrides the CONFIG file, which overrides the default."""
    chosen: dict[str, Any] = {}
    for name, default in (*_THROTTLES.values(), ("always_run_post", False)):
        flag = getattr(options, name)
        chosen[name] = workflow.settings.get(name, default) if flag is None else flag
    if not all(0 <= value < 2**31 for value in chosen.values()) or abs(options.priority) >= 2**31:
        raise BadInput(f"A throttle cannot be negative, and it or a priority must be less than {2**31:,}.")
    return replace(options, **chosen)


def _controller_description(
    files: list[str], options: Options, workflow: Workflow, location: DagLocation
) -> Description:
    words = [word for file in files for word in ("-Dag", file)]
    label = literal_text(options.batch_name) or f"{literal_text(posixpath.basename(files[0]))}+$(Cluster)"
    lines = [
        "executable = condor_dagman",
        "transfer_executable = false",
        f"arguments = {literal_text(join_arguments(words))}",
        f"batch_name = {label}",
        f"priority = {options.priority}",
        'MY.JobBatchId = "$(Cluster).0"',
    ]
    if location.access_point:
        lines.append(f"log = {literal_text(files[0])}.dagman.log")
    lines += [f"MY.{name} = {value}" for name, value in workflow.attributes.items()]
    description = parse("queue", before=lines, append=options.append)
    if description.count != 1 or len(description.statements) != 1:
        raise BadInput("The commands appended for a DAG's controller cannot queue jobs.")
    return description._replace(directory=location.directory) if location.access_point else description


def _inherited_commands(options: Options) -> list[str]:
    return [line for line in options.append if line.partition("=")[0].strip().lower() in _INHERITED]


def script_warnings(workflow: Workflow, location: DagLocation) -> list[str]:
    if location.access_point or not any(node.work.pre or node.work.post for node in workflow.nodes):
        return []
    return ["An uploaded DAG has no access point, so its scripts run as jobs and count in its totals."]


def _submission_repeated(dag: Dag, workflow: Workflow) -> int | None:
    """The submission of the last run of the same files, if that failed and they still hold the same DAG.

    They do if they have the same nodes or, when this run starts from that one's rescue file, some of them.
    """
    same_files = Dag.objects.filter(
        owner=dag.owner, access_point=dag.access_point, directory=dag.directory, files=dag.files, parent=None
    )
    earlier = same_files.exclude(controller=None).order_by("id").last()
    if earlier is None or not earlier.exit_code:
        return None
    names = {node.name for node in workflow.nodes if node.kind != Kind.JOIN}
    earlier_names = set(earlier.nodes.exclude(kind=Kind.JOIN).values_list("name", flat=True))
    is_resumed = dag.resumed_from == earlier.next_rescue
    is_same = not names.isdisjoint(earlier_names) if is_resumed else names == earlier_names
    return earlier.submission_id if is_same else None


def _refuse_if_already_running(dag: Dag) -> None:
    """Two runs of one file would write the same outputs. In HTCondor a lock file prevents it."""
    if dag.access_point_id is None or dag.parent_id:
        return
    alike = Dag.objects.filter(
        ended_at=None, owner=dag.owner, access_point=dag.access_point_id, directory=dag.directory
    ).exclude(controller=None)
    for files, cluster in alike.values_list("files", "controller"):
        if files == dag.files and Job.objects.filter(id=job_key(cluster, 0), in_queue=True).exists():
            raise Conflict(f"{dag} is already running, as job {cluster}.0.")
