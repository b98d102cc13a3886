"""Running a DAG again, from where it stopped or from the start. Its files are read afresh."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from django.db.models import Q, QuerySet

from caraway.errors import BadInput, Conflict, NotFound
from caraway.language.dag.workflow import Options, Sources
from caraway.protocol import ReadDag
from scheduler.dags import held_nodes, uploaded_dags
from scheduler.dags.submission import DagLocation, accept
from scheduler.files import agent_requests
from scheduler.jobs.ledger import Ledger
from scheduler.models import Cluster, Dag, Submission, User
from scheduler.submit import amendments, clusters, environments, uploads
from scheduler.submit.amendments import Amendment, Changes
from scheduler.submit.clusters import Receipt


def latest_run(submission: Submission) -> Dag | None:
    """The latest run of the submission's top-level DAG. None if the submission is not a DAG."""
    return submission.dags.filter(parent=None).order_by("id").last()


def can_retry(dag: Dag) -> bool:
    return dag.parent_id is None and dag.ended_at is not None and bool(dag.exit_code)


def runs_after(column: Callable[[str], object]) -> QuerySet[Dag]:
    """Later runs of one DAG: its retries, and those of the submissions that are recorded as its reruns.

    `column` gives that DAG's value for a column's name. Pass `OuterRef` to use this as a subquery.
    """
    later = Dag.objects.filter(parent=None, id__gt=column("id"), controller__isnull=False)
    submission = column("submission_id")
    return later.filter(Q(submission=submission) | Q(submission__rerun_of=submission))


def later_run(dag: Dag) -> Dag | None:
    return runs_after(partial(getattr, dag)).order_by("id").last()


def resume(by: User, dag: Dag, changes: Changes) -> Receipt:
    """Queue a new run of a failed DAG, in the same submission. The nodes that are done stay done."""
    if not can_retry(dag):
        raise Conflict(
            f"{dag} {'succeeded' if dag.ended_at else 'has not ended'}, so there is nothing to retry."
        )

    def refuse_second_retry(ledger: Ledger, cluster: Cluster) -> None:
        runs = Dag.objects.filter(submission=dag.submission_id, parent=None, id__gt=dag.id)
        if runs.exclude(controller=cluster).exists():
            raise Conflict(f"{dag} is already being retried.")

    later = later_run(dag)
    queue = partial(_queue, by, dag, dag.parsed_options, into=dag.submission, resumes=dag)
    if dag.access_point:
        receipt = queue(_read_on_access_point(dag, changes), on_publish=refuse_second_retry)
    else:
        with amendments.prepared(uploaded_dags.upload_of(dag), changes) as amendment:
            on_publish = clusters.in_turn(refuse_second_retry, amendment.on_publish)
            receipt = queue(_read_uploaded(dag, amendment), on_publish=on_publish, reason=amendment.reason)
    if later:
        receipt.warnings.append(
            f"{dag} was run again as submission {later.submission_id}. What it did is repeated."
        )
    return receipt


def resume_held(by: User, dag: Dag, changes: Changes) -> Receipt:
    """Retry the nodes of a running DAG whose jobs are held after failing."""
    assert dag.submission and dag.controller
    warnings = []
    if dag.access_point:
        _refuse_changes(dag, changes)
        held_nodes.retry(by, dag.submission)
    else:
        with amendments.prepared(uploaded_dags.upload_of(dag), changes) as amendment:
            if not amendment.sizes.keys().isdisjoint(_read_uploaded(dag, amendment).texts):
                warnings.append("The DAG's own file is read again only by a retry after the DAG has ended.")
            amendment.apply()
        held_nodes.retry(by, dag.submission, amendment.reason)
    dag.submission.refresh_from_db()
    return Receipt(dag.submission, dag.controller, 0, warnings)


def start_afresh(by: User, dag: Dag, changes: Changes, key: str, digest: str) -> Receipt:
    """Queue all of the DAG's nodes as a new submission. An uploaded DAG gets a copy of its files."""
    assert dag.submission
    queue = partial(
        _queue,
        by,
        dag,
        replace(dag.parsed_options, force=True),
        name=dag.submission.name,
        idempotency_key=key,
        request_digest=digest,
        rerun_of=dag.submission_id if can_retry(dag) else None,
    )
    if dag.access_point:
        return queue(_read_on_access_point(dag, changes))
    with uploads.copied(dag.submission) as copy:
        if copy is None:
            raise NotFound(uploaded_dags.FILES_GONE)
        with amendments.prepared(copy, changes) as amendment:
            on_publish = clusters.in_turn(uploads.attaching(copy), amendment.on_publish)
            return queue(_read_uploaded(dag, amendment), on_publish=on_publish, reason=amendment.reason)


def _queue(by: User, dag: Dag, options: Options, sources: Sources, **details: Any) -> Receipt:
    """`accept` for the DAG's owner, in the DAG's place."""
    location = DagLocation(dag.access_point, dag.directory, dag.environment)
    return accept(dag.owner, sources, options, location, asked_by=by, **details)


def _read_uploaded(dag: Dag, amendment: Amendment) -> Sources:
    return uploaded_dags.sources_in(amendment.upload, dag.directory, dag.files, dag.parsed_options, amendment)


def _refuse_changes(dag: Dag, changes: Changes) -> None:
    if changes:
        raise BadInput(f"This DAG's files are on {dag.access_point}, in {dag.directory}: edit them there.")


def _read_on_access_point(dag: Dag, changes: Changes) -> Sources:
    assert dag.access_point
    _refuse_changes(dag, changes)
    if dag.controller and environments.ERASED in dag.controller.ad:
        raise Conflict(
            f"The environment that {dag} was given has been erased ({environments.RETENTION}). "
            "Run condor_submit_dag again, which resumes from its rescue file."
        )
    options = dag.parsed_options
    request = ReadDag(
        files=dag.files,
        directory=dag.directory,
        use_dag_dir=options.use_dag_dir,
        config=options.config,
        rescue=0,
    )
    answer = agent_requests.ask(dag.access_point, dag.owner, request)
    if answer.error:
        raise BadInput(answer.error)
    return msgspec.json.decode(answer.text, type=Sources)
