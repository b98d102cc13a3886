"""Bugs that `make mutate` puts into the source on purpose, one at a time, to see that a test catches each."""

from typing import NamedTuple


class Mutation(NamedTuple):
    name: str
    path: str
    old: str
    """Text that occurs exactly once in the file."""
    new: str
    tests: str
    """The folder whose tests must catch it."""


JOBS = "tests/scheduler/jobs"
PLANNER = "tests/scheduler/negotiation/planner"

MUTATIONS = (
    # The ledger and the lifecycle
    Mutation(
        "totals-miss-failed-jobs",
        "scheduler/jobs/writes.py",
        'totals["failed"] += step * job.failed',
        "pass",
        JOBS,
    ),
    Mutation(
        "totals-miss-equivalent-jobs",
        "scheduler/jobs/writes.py",
        "step *= ledger.jobs_represented(job)",
        "pass",
        JOBS,
    ),
    Mutation(
        "retry-leaves-no-event",
        "scheduler/jobs/lifecycle/exits.py",
        "writes.record(ledger, job, Event.Kind.RETRIED, reason, **evidence)",
        "pass",
        JOBS,
    ),
    Mutation(
        "edit-leaves-no-event",
        "scheduler/jobs/lifecycle/edits.py",
        "writes.record(ledger, job, Event.Kind.EDITED, reason, changes=changes)",
        "pass",
        JOBS,
    ),
    Mutation(
        "held-job-keeps-running",
        "scheduler/jobs/lifecycle/holds.py",
        "    stop_run(ledger, job)\n",
        "",
        JOBS,
    ),
    Mutation(
        "run-is-left-open",
        "scheduler/jobs/lifecycle/runs.py",
        "        ended_at=at,\n",
        "",
        JOBS,
    ),
    Mutation(
        "idle-job-can-be-released",
        "scheduler/jobs/transitions.py",
        "(State.HELD, Move.RELEASE): State.IDLE,",
        "(State.HELD, Move.RELEASE): State.IDLE, (State.IDLE, Move.RELEASE): State.IDLE,",
        JOBS,
    ),
    Mutation(
        "suspended-job-cannot-be-held",
        "scheduler/jobs/transitions.py",
        "(State.SUSPENDED, Move.HOLD): State.HELD,",
        "",
        JOBS,
    ),
    Mutation(
        "job-in-history-can-be-removed",
        "scheduler/jobs/writes.py",
        "if job.left_at is not None:",
        "if False:",
        JOBS,
    ),
    # The planner
    Mutation(
        "concurrency-limit-is-ignored",
        "scheduler/negotiation/planner/cycle.py",
        " and not state.shares.exhausted_limit(match.limits)",
        "",
        PLANNER,
    ),
    Mutation(
        "group-quota-is-ignored",
        "scheduler/negotiation/planner/shares.py",
        "room = min(room, self._under_quota(capping, group))",
        "pass",
        PLANNER,
    ),
    Mutation(
        "slot-memory-is-over-committed",
        "scheduler/negotiation/planner/inventory.py",
        "free[name] = free.get(name, 0) - amount",
        'free[name] = free.get(name, 0) - amount * (name != "memory")',
        PLANNER,
    ),
    Mutation(
        "job-priority-is-reversed",
        "scheduler/negotiation/planner/snapshot.py",
        "return -self.priority,",
        "return self.priority,",
        PLANNER,
    ),
    Mutation(
        "user-priority-is-reversed",
        "scheduler/negotiation/planner/shares.py",
        "+ 0.5) * submitter.priority",
        "+ 0.5) / submitter.priority",
        PLANNER,
    ),
    # The access rules
    Mutation(
        "bulk-action-skips-the-owner-check",
        "scheduler/operations/actions.py",
        "if not access.controls(by, job.owner_id):",
        "if False:",
        JOBS,
    ),
    Mutation(
        "single-action-skips-the-owner-check",
        "scheduler/operations/actions.py",
        "job = queries.controlled_job(by, label)",
        "job = find_job(label)",
        JOBS,
    ),
    Mutation(
        "environment-is-shown-to-others",
        "scheduler/accounts/access.py",
        '"EnteredCurrentStatus",',
        '"EnteredCurrentStatus", "Environment",',
        "tests/system/access",
    ),
    Mutation(
        "operator-passes-for-an-admin",
        "scheduler/accounts/access.py",
        "if not user.is_superuser:",
        "if not operates(user):",
        "tests/console/config",
    ),
    Mutation(
        "agents-token-passes-for-a-users",
        "console/common/rest/auth.py",
        """raise NotAllowed("This is an agent's token, and the call needs a user's.")""",
        'return User.objects.earliest("id")',
        "tests/system/access",
    ),
    Mutation(
        "disabled-users-token-still-works",
        "scheduler/models/accounts.py",
        " Q(user=None) | Q(user__is_active=True),",
        "",
        "tests/console/tokens",
    ),
)
