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
from scheduler.execution import machine_modes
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
from scheduler.negotiation.snapshots import Machines, Queue, assemble, load_machines, load_queue, mischarged

PERMIT_INTERVALS = 4
"""A handover permit lasts this many times NEGOTIATOR_INTERVAL, and is renewed halfway."""


def run_cycle() -> int:
    """Run one cycle, after any that is under way. Returns the number of jobs that it started."""
    with db.one_at_a_time("negotiation"):
        review.review()
        settings = knobs()
        now = time.time()
        charge_usage(PoolState.load(), settings)
        if not (anything_to_plan() or any_job_needs_auto_cluster(now)):
            return 0
        if any_drain_resumes():
            machine_modes.resume_emptied()
        machines = load_machines()
        policy = load_policy(settings)
        auto_clusters.set_significant(machines.significant_attributes(policy))
        if any_job_needs_auto_cluster(time.time()):
            has_more = auto_clusters.assign_auto_clusters()
            if has_more:
                signals.wake(signals.NEGOTIATE)
        queue = load_queue(machines.running_auto_clusters)
        commit.recharge(mischarged(machines, queue))
        snapshot = assemble(machines, queue, policy, settings, now)
        plan = negotiate(snapshot, time.thread_time)
        return _commit(plan, snapshot, machines, queue, settings)


def _commit(plan: Plan, snapshot: Snapshot, machines: Machines, queue: Queue, settings: Knobs) -> int:
    started = _start_local_jobs(plan, queue)
    for auto_cluster_id, error in plan.errors.items():
        commit.hold(auto_cluster_id, error)
    evicted = commit.evict(plan.evictions)

    outcome = Outcome(snapshot, queue, plan, PERMIT_INTERVALS * settings.number("NEGOTIATOR_INTERVAL"))
    if not (plan.matches or started or evicted or outcome.has_changes):
        return 0
    starter = commit.Starter(machines, snapshot)
    # The outcome shares the matches' transactions, so that most cycles commit once
    chunks = commit.in_chunks(plan.matches) or [[]]
    for chunk in chunks:
        with open_ledger(commit.ACTOR) as ledger:
            if chunk is chunks[0]:
                outcome.store_changes()
            started += starter.start(ledger, chunk)
            if chunk is chunks[-1]:
                outcome.record_cycle(started, evicted)
    return started


def _start_local_jobs(plan: Plan, queue: Queue) -> int:
    """Returns how many started, and adds a refusal to the plan for those that still wait."""
    started = 0
    for auto_cluster in queue.local:
        row = queue.rows[auto_cluster.id]
        count, refusal = start_local(auto_cluster, row.local_to_id or 0, row.owner_id)
        started += count
        if count < auto_cluster.idle_count:
            plan.refusals[auto_cluster.id] = refusal
    return started
