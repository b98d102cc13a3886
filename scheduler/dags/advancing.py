"""The task that moves DAGs on. It finds its work by partial indexes, so a DAG with no news costs nothing."""

from __future__ import annotations

import logging
import time

from scheduler import signals
from scheduler.dags import accepting, ending, launching, news, starting
from scheduler.dags.progress import Progress, progressing
from scheduler.database import one_at_a_time, writing
from scheduler.files import errands
from scheduler.models import Dag, Job, Node, State
from scheduler.models.jobs import in_cluster

log = logging.getLogger(__name__)

_TURN_SECONDS = 2  # then other tasks of its queue get a turn
_POSTPONED_SECONDS = 10


def advance() -> None:
    """Give each DAG that has news one step, in turn, until none has."""
    with one_at_a_time("dags"):
        until = time.monotonic() + _TURN_SECONDS
        while dags := _with_news():
            for dag_id in dags:
                _advance(dag_id)
            if time.monotonic() > until:
                signals.wake(signals.ADVANCE_DAGS)
                return


def has_work() -> bool:
    return Dag.objects.filter(ended_at=None).exists() and bool(_with_news())


def _with_news() -> list[int]:
    now = time.time()
    found = {
        *Dag.objects.filter(due_at__lte=now).values_list("id", flat=True),
        *Node.objects.filter(stale=True, not_before__lte=now).values_list("dag", flat=True),
        *Node.objects.filter(errand__isnull=False, errand__answer__isnull=False).values_list(
            "dag", flat=True
        ),
    }
    closing = Dag.objects.filter(ended_at=None, phase=Dag.Phase.CLOSING)
    for dag_id, controller, waited_for in closing.values_list("id", "controller", "closing_errands"):
        held = Job.objects.filter(in_cluster(controller), state=State.HELD)
        if len(errands.answers(waited_for)) == len(waited_for) and not held.exists():
            found.add(dag_id)
    if not found:
        return []
    return list(Dag.objects.filter(id__in=found, postponed_until__lte=now).values_list("id", flat=True))


def _advance(dag_id: int) -> None:
    try:
        with progressing(dag_id) as progress:
            _step(progress)
        launching.launch(progress.dag, progress.controller)
    except Exception:
        log.exception("DAG %d could not be advanced, and is left for %d seconds", dag_id, _POSTPONED_SECONDS)
        with writing():
            Dag.objects.filter(id=dag_id).update(postponed_until=time.time() + _POSTPONED_SECONDS)


def _step(progress: Progress) -> None:
    dag, controller = progress.dag, progress.controller
    dag.due_at = None
    if dag.phase == Dag.Phase.ENDED:
        return
    if controller.state == State.IDLE:
        accepting.start_controller(progress.book, controller)
    was_stopping, held = dag.phase == Dag.Phase.STOPPING, controller.state == State.HELD
    news.hear_of_jobs(progress)
    news.hear_of_scripts(progress)
    ending.notice_removal(progress)
    if held:
        starting.take_back_submissions(progress)
    elif dag.phase in (Dag.Phase.RUNNING, Dag.Phase.FINAL):
        starting.begin_steps(progress)
    if dag.phase == Dag.Phase.STOPPING:
        if not was_stopping:
            ending.mark_awaiting_nodes(progress)
        ending.stop_nodes(progress)
    if not held:
        ending.wind_up(progress)
    if not dag.access_point_id and launching.unlaunched(dag).exists():
        progress.look_again()  # which covers a crash before they are launched
