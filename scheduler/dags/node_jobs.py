"""Submitting the jobs of nodes. Descriptions are expanded outside the writer's lock.

A cluster is linked to its node in the transaction that publishes it. So a crash at any point leaves the node
with either one cluster or none.
"""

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
from scheduler.dags.counts import count_nodes
from scheduler.dags.updates import (
    DagUpdate,
    controller_of,
    load_dag,
    load_related,
    open_update,
)
from scheduler.dags.warnings import record_warnings
from scheduler.files import agent_requests
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger, with_clusters
from scheduler.models import Cluster, Dag, Job, Node
from scheduler.submit import clusters

_LONGEST_REASON = 2000


class _NoLongerWanted(Exception):
    """The DAG was held or removed meanwhile, or another worker submitted the node first."""


def submittable_nodes(dag: Dag) -> list[Node]:
    """The nodes whose files the access point has read or, in an uploaded DAG, that need a cluster."""
    if dag.access_point_id:
        return nodes_with_submit_file_read(dag.id)
    return list(
        Node.objects.filter(
            dag=dag.id, state__in=(Node.State.PRE, Node.State.SUBMITTING, Node.State.POST), awaited=None
        )
    )


def submit_nodes(dag_id: int) -> None:
    """Submit a cluster for each submittable node. A node whose description is refused fails."""
    dag = load_dag(dag_id)
    nodes = sorted(submittable_nodes(dag), key=lambda node: (-node.priority, node.id))
    if not nodes:
        return
    (controller,) = with_clusters(controller_of(dag))
    load_related(dag, "owner", "submission", "access_point")
    answers = agent_requests.answers(node.agent_request_id for node in nodes if node.agent_request_id)
    for node in nodes:
        try:
            _submit_node(dag, controller, node, answers.get(node.agent_request_id or 0))
        except _NoLongerWanted:
            return
        except CarawayError as error:
            _fail(dag, node, str(error)[:_LONGEST_REASON].replace("\0", ""))


def _submit_node(dag: Dag, controller: Job, node: Node, answer: Answer | None) -> None:
    """`answer` holds the file as the access point read it. It is None in an uploaded DAG."""
    if answer and answer.error:
        raise BadInput(answer.error)
    attributes = _node_attributes(dag, controller, node)
    on_publish = partial(_link_cluster, node)
    if node.kind == Kind.SUBDAG and node.state == Node.State.SUBMITTING:
        _submit_subdag(dag, node, answer, attributes, on_publish)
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
        on_publish=on_publish,
        nodes=dag.size,
    )
    record_warnings(dag, node, receipt.warnings)


def _submit_subdag(
    dag: Dag, node: Node, answer: Answer | None, attributes: Ad, on_publish: Callable[[Ledger, Cluster], None]
) -> None:
    directory = node.definition.folder(dag.directory)
    options = macros.subdag_options(dag, node)
    if answer:
        sources = msgspec.json.decode(answer.text, type=Sources)
        resumes = None
    else:
        sources = uploaded_dags.sources_in(
            uploaded_dags.upload_of(dag), directory, [node.definition.file], options
        )
        resumes = uploaded_dags.run_to_resume(dag, directory, sources.files)
    location = submission.DagLocation(dag.access_point, directory, dag.environment)
    receipt = submission.accept(
        dag.owner,
        sources,
        options,
        location,
        into=dag.submission,
        parent=dag,
        resumes=resumes,
        attributes=attributes,
        on_publish=on_publish,
    )
    record_warnings(dag, node, receipt.warnings)


def _node_attributes(dag: Dag, controller: Job, node: Node) -> Ad:
    """The attributes that DAGMan adds to each job of a node."""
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


def _reload_if_unchanged(node: Node) -> list[Node]:
    return node_awaiting_submit(node.id, node.state, node.attempt)


def _link_cluster(node: Node, ledger: Ledger, cluster: Cluster) -> None:
    """Make the node wait for the cluster, or raise and so keep the cluster from being published."""
    update = DagUpdate(ledger, load_dag(node.dag_id))
    if not update.may_submit or not _reload_if_unchanged(node):
        raise _NoLongerWanted
    update.stop_waiting(node)
    is_script = node.state != Node.State.SUBMITTING
    update.move(node, Node.State(node.state) if is_script else Node.State.QUEUED, awaited_id=cluster.id)
    node_events.recount_jobs(update, [node])
    if count_nodes(update.dag, Node.State.READY) or node.awaited_id is None:
        update.schedule_pass()
    update.flush()


def _fail(dag: Dag, loaded: Node, error: str) -> None:
    with open_update(dag.id) as update:
        for node in _reload_if_unchanged(loaded):
            if node.state == Node.State.SUBMITTING:
                node_result.job_ended(update, node, NOT_SUBMITTED, error)
            else:
                node_result.script_ended(update, node, NOT_SUBMITTED, error)
        update.schedule_pass()
