"""Running a failed DAG again. Its files are read afresh, and the nodes that are done stay done."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import msgspec
from django.db.models import Q, QuerySet

from caraway.errors import BadInput, Conflict, NotFound
from caraway.language.dag.workflow import Sources
from caraway.protocol import ReadDag
from scheduler.dags import uploaded_dags
from scheduler.dags.submission import DagLocation, accept
from scheduler.files import agent_requests
from scheduler.jobs.ledger import Ledger
from scheduler.models import Cluster, Dag, Submission
from scheduler.submit import environments, uploads
from scheduler.submit.clusters import Receipt


def latest_run(submission: Submission) -> Dag | None:
    """The latest run of the submission's top-level DAG. None if the submission is not a DAG."""
    return submission.dags.filter(parent=None).order_by("id").last()


def can_retry(dag: Dag) -> bool:
    return dag.parent_id is None and dag.ended_at is not None and bool(dag.exit_code)


def runs_after(column: Callable[[str], object]) -> QuerySet[Dag]:
    """Later runs of one DAG: its retries, and new submissions of the same files.

    `column` gives that DAG's value for a column's name. Pass `OuterRef` to use this as a subquery.
    """
    same_files = Q(**{name: column(name) for name in ("owner_id", "access_point_id", "directory", "files")})
    later = Dag.objects.filter(parent=None, id__gt=column("id"), controller__isnull=False)
    return later.filter(Q(submission=column("submission_id")) | same_files & Q(access_point__isnull=False))


def later_run(dag: Dag) -> Dag | None:
    return runs_after(partial(getattr, dag)).order_by("id").last()


def resume(submission: Submission, edits: Mapping[str, str]) -> Receipt:
    """Queue a new run of the submission's failed DAG, in the same submission.

    `edits` replace files of an uploaded DAG, and are kept even if the DAG is then refused.
    """
    dag = latest_run(submission)
    if dag is None:
        raise NotFound(f"Submission {submission.id} is not a DAG.")
    if not can_retry(dag):
        raise Conflict(
            f"{dag} {'succeeded' if dag.ended_at else 'has not ended'}, so there is nothing to retry."
        )
    if dag.controller and environments.ERASED in dag.controller.ad:
        raise Conflict(
            f"The environment that {dag} was given has been erased ({environments.RETENTION}). "
            "Run condor_submit_dag again, which resumes from its rescue file."
        )
    sources = _read_again(dag, edits)

    def refuse_second_retry(ledger: Ledger, cluster: Cluster) -> None:
        if submission.dags.filter(parent=None, id__gt=dag.id).exclude(controller=cluster).exists():
            raise Conflict(f"{dag} is already being retried.")

    location = DagLocation(dag.access_point, dag.directory, dag.environment)
    later = later_run(dag)
    receipt = accept(
        dag.owner,
        sources,
        dag.parsed_options,
        location,
        into=submission,
        resumes=dag,
        on_publish=refuse_second_retry,
    )
    if later:
        again = f"{dag} was run again as submission {later.submission_id}. What it did is repeated."
        return replace(receipt, warnings=[*receipt.warnings, again])
    return receipt


def _read_again(dag: Dag, edits: Mapping[str, str]) -> Sources:
    options = dag.parsed_options
    if dag.access_point is None:
        upload = uploaded_dags.upload_of(dag)
        for name, text in edits.items():
            uploads.amend(upload, name, text.encode())
        return uploaded_dags.sources_in(upload, dag.directory, dag.files, options)
    if edits:
        raise BadInput(
            f"This DAG's files are on {dag.access_point.name}, in {dag.directory}: edit them there."
        )
    request = ReadDag(
        files=dag.files,
        directory=dag.directory,
        use_dag_dir=options.use_dag_dir,
        config=options.config,
        rescue=0,
    )
    answer, _ = agent_requests.ask(dag.access_point, dag.owner, request)
    if answer.error:
        raise BadInput(answer.error)
    return msgspec.json.decode(answer.text, type=Sources)
