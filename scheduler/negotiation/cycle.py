"""One negotiation cycle: auto-cluster the waiting jobs, read a snapshot, plan, and commit."""

from __future__ import annotations

import time

from scheduler import db, signals
from scheduler.compiled_queries.negotiation import (
    any_drain_resumes,
    any_job_needs_auto_cluster,
    anything_to_plan,
)
from scheduler.config import Knobs, knobs
from scheduler.jobs.ledger import open_ledger
from scheduler.models import PoolState
from scheduler.negotiation import auto_clusters, commit
from scheduler.negotiation.accountant import charge_usage
from scheduler.negotiation.blame import review
from scheduler.negotiation.configuration import load_policy
from scheduler.negotiation.local_universe import start_local
from scheduler.negotiation.outcome import Outcome
from scheduler.negotiation.planner.cycle import negotiate
from scheduler.negotiation.planner.plan import Plan
from scheduler.negotiation.planner.snapshot import Snapshot
from scheduler.negotiation.snapshots import Queue, Site, assemble, load_queue, load_site, mischarged
from scheduler.operations import drains

PERMIT_INTERVALS = 4
"""A hand-over permit lasts so many of NEGOTIATOR_INTERVAL, and is renewed halfway."""


def run_cycle() -> int:
    """Returns the number of jobs that it started."""
    with db.one_at_a_time("negotiation"):
        review.review()
        settings, state, now = knobs(), PoolState.load(), time.time()
        charge_usage(state, settings)
        if not (anything_to_plan() or any_job_needs_auto_cluster(now)):
            return 0
        if any_drain_resumes():
            drains.resume_emptied()
        site, policy = load_site(), load_policy(settings)
        auto_clusters.set_significant(site.refers_to(policy))
        if any_job_needs_auto_cluster(time.time()) and auto_clusters.assign_auto_clusters():
            signals.wake(signals.NEGOTIATE)
        queue = load_queue(site.running_auto_clusters)
        commit.recharge(mischarged(site, queue))
        snapshot = assemble(site, queue, policy, settings, now)
        plan = negotiate(snapshot, time.thread_time)
        return _commit(plan, snapshot, site, queue, settings)


def _commit(plan: Plan, snapshot: Snapshot, site: Site, queue: Queue, settings: Knobs) -> int:
    started = 0
    for auto_cluster in queue.local:
        row = queue.rows[auto_cluster.id]
        count, refusal = start_local(auto_cluster, row.local_to_id or 0, row.owner_id)
        started += count
        if count < sum(batch.count for batch in auto_cluster.idle):
            plan.refusals[auto_cluster.id] = refusal
    for key, fault in plan.errors.items():
        commit.hold(key, fault)
    evicted = commit.evict(plan.evictions)

    outcome = Outcome(snapshot, queue, plan, PERMIT_INTERVALS * settings.number("NEGOTIATOR_INTERVAL"))
    if not (plan.matches or started or evicted or outcome.differs):
        return 0
    starter, chunks = commit.Starter(site, snapshot), commit.in_chunks(plan.matches) or [[]]
    for chunk in chunks:
        with open_ledger(commit.ACTOR) as ledger:
            if chunk is chunks[0]:
                outcome.store()
            started += starter.start(ledger, chunk)
            if chunk is chunks[-1]:
                outcome.record(started, evicted)
    return started
