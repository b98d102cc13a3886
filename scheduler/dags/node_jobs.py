"""Submitting the jobs of nodes whose turn has come. The thinking is done outside the writer's lock."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Callable
from functools import partial

import msgspec

from caraway.errors import BadInput, CarawayError
from caraway.language.dag.workflow import Kind, Sources
from caraway.language.submit import Description
from caraway.language.values import Ad, quote
from caraway.protocol import Answer
from scheduler.accounts import keys
from scheduler.compiled_queries.dags import node_awaiting_submit, nodes_with_submit_file_read
from scheduler.dags import macros, node_events, node_result, submission, uploaded_dags
from scheduler.dags.attempts import NOT_SUBMITTED
from scheduler.dags.updates import Progress, S, attach, controller_of, count, load_dag, progressing
from scheduler.dags.warnings import keep_warnings
from scheduler.files import agent_requests
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger, with_clusters
from scheduler.models import Cluster, Dag, Job, Node
from scheduler.submit import clusters

_LONGEST_REASON = 2000


class _Overtaken(Exception):
    """The node is no longer to be submitted: its controller was held or removed meanwhile."""


def unlaunched(dag: Dag) -> list[Node]:
    """The nodes that have all that they need to be submitted."""
    if dag.access_point_id:
        return nodes_with_submit_file_read(dag.id)
    return list(Node.objects.filter(dag=dag.id, state__in=(S.PRE, S.SUBMITTING, S.POST), awaited=None))


def launch(dag_id: int) -> None:
    dag = load_dag(dag_id)
    if not (nodes := sorted(unlaunched(dag), key=lambda node: (-node.priority, node.id))):
        return
    (controller,) = with_clusters(controller_of(dag))
    attach(dag, "owner", "submission", "access_point")
    answers = agent_requests.answers(node.agent_request_id for node in nodes if node.agent_request_id)
    for node in nodes:
        try:
            _launch(dag, controller, node, answers.get(node.agent_request_id or 0))
        except _Overtaken:
            return
        except CarawayError as error:
            _fail(dag, node, str(error)[:_LONGEST_REASON].replace("\0", ""))


def _launch(dag: Dag, controller: Job, node: Node, answer: Answer | None) -> None:
    if answer and answer.error:
        raise BadInput(answer.error)
    attributes, tie = _attributes(dag, controller, node), partial(_tie, node)
    if node.kind == Kind.SUBDAG and node.state == S.SUBMITTING:
        _launch_subdag(dag, node, answer, attributes, tie)
        return
    files: frozenset[str] = frozenset()
    if answer:
        description = Description.from_json(json.loads(keys.unguarded(answer.text)))
        log = posixpath.join(dag.directory, f"{dag.files[0]}.nodes.log")
        attributes["DAGManNodesLog"] = quote(log)
    else:
        description, files = uploaded_dags.description_of(dag, node)
        attributes["DAGNodeDirectory"] = quote(uploaded_dags.folder_of(dag, node))
    receipt = clusters.submit(
        dag.owner,
        description,
        access_point=dag.access_point,
        uploaded=files,
        into=dag.submission,
        attributes=attributes,
        on_publish=tie,
        nodes=dag.size,
    )
    keep_warnings(dag, node, receipt.warnings)


def _launch_subdag(
    dag: Dag, node: Node, answer: Answer | None, attributes: Ad, tie: Callable[[Ledger, Cluster], None]
) -> None:
    directory = node.task.folder(dag.directory)
    options = macros.subdag_options(dag, node)
    if answer:
        sources, resumes = msgspec.json.decode(answer.text, type=Sources), None
    else:
        sources = uploaded_dags.sources_in(uploaded_dags.upload_of(dag), directory, [node.task.file], options)
        resumes = uploaded_dags.run_to_resume(dag, directory, sources.files)
    site = submission.Site(dag.access_point, directory, dag.environment)
    receipt = submission.accept(
        dag.owner,
        sources,
        options,
        site,
        into=dag.submission,
        parent=dag,
        resumes=resumes,
        attributes=attributes,
        on_publish=tie,
    )
    keep_warnings(dag, node, receipt.warnings)


def _attributes(dag: Dag, controller: Job, node: Node) -> Ad:
    batch = JobAd(controller)
    return {
        "DAGManJobId": str(dag.controller_id),
        "DAGNodeName": quote(node.name),
        "SubmitEventNotes": quote(f"DAG Node: {node.name}"),
        "DAGParentNodeNames": quote(node.parent_names),
        "DAGManNodeRetry": str(node.attempt),
        "DAG_Status": str(int(dag.status)),
        **{name: quote(text) for name in ("JobBatchName", "JobBatchId") if (text := batch.text(name))},
    }


def _as_loaded(node: Node) -> list[Node]:
    return node_awaiting_submit(node.id, node.state, node.attempt)


def _tie(node: Node, ledger: Ledger, cluster: Cluster) -> None:
    """Runs as the cluster is published, which is what makes it happen exactly once."""
    progress = Progress(ledger, load_dag(node.dag_id))
    if not progress.may_submit or not _as_loaded(node):
        raise _Overtaken
    progress.end_step(node)
    progress.move(node, S.QUEUED if node.state == S.SUBMITTING else S(node.state), awaited_id=cluster.id)
    node_events.hear_of(progress, [node])
    if count(progress.dag, S.READY) or node.awaited_id is None:
        progress.look_again()
    progress.flush()


def _fail(dag: Dag, loaded: Node, error: str) -> None:
    with progressing(dag.id) as progress:
        for node in _as_loaded(loaded):
            if node.state == S.SUBMITTING:
                node_result.job_ended(progress, node, NOT_SUBMITTED, error)
            else:
                node_result.script_ended(progress, node, NOT_SUBMITTED, error)
        progress.look_again()
