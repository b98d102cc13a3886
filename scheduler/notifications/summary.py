"""What a notification says. A webhook gets it as JSON, and a mail as text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Count, Min, QuerySet
from msgspec import Struct

from caraway.language.prose import counted
from caraway.protocol.hold_codes import HoldCode
from scheduler.dags import overview, rescue
from scheduler.dags.attempts import describe_exit, outcome_of
from scheduler.dags.counts import count_nodes
from scheduler.jobs import counts
from scheduler.models import Dag, Job, Node, State, Submission
from scheduler.models.jobs import job_label

MAX_PROBLEMS_SHOWN = 5  # of each kind
_REQUESTED_HOLDS = (HoldCode.UserRequest, HoldCode.SubmittedOnHold, HoldCode.SpoolingInput)
# Control characters, bidirectional overrides and lone surrogates
_UNSAFE_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_HEADLINES = {
    None: "needs attention",
    "succeeded": "succeeded",
    "failed": "ended with failures",
    "removed": "was removed",
}


class Summary(Struct, kw_only=True):
    type: str
    text: str
    """One line. Chat services show a field of this name."""
    submission: dict[str, Any] | None = None
    outcome: str | None = None
    problems: list[str] = []
    url: str | None = None

    def as_json(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def as_text(self) -> str:
        paragraphs = [self.text, "\n".join(self.problems), self.url]
        return "\n\n".join(filter(None, paragraphs)) + "\n"


def unwanted_holds(submission: Submission) -> QuerySet[Job]:
    """The submission's held jobs, without those that a user or -spool held on purpose."""
    return submission.jobs.filter(state=State.HELD).exclude(hold_code__in=_REQUESTED_HOLDS)


def summarize(submission: Submission) -> Summary:
    dag = rescue.latest_run(submission)
    outcome = _outcome(submission, dag) if submission.finished_at else None
    tally = counts.in_words(counts.of_submission(submission))
    headline = "was removed in part" if outcome == "removed" and submission.completed else _HEADLINES[outcome]
    plain = {name: getattr(submission, name) for name in ("id", "name", "totals", "failed")}
    problems = [*_holds(submission), *(_failed_nodes(dag) if dag else _failed_jobs(submission))]
    return Summary(
        type="submission.ended" if outcome else "submission.needs_attention",
        text=one_line(f"{submission.name} (submission {submission.id}) {headline}: {tally}"),
        submission=plain | {"owner": submission.owner.username, "cluster": submission.first_cluster},
        outcome=outcome,
        problems=[*map(one_line, problems)],
        url=f"{settings.PUBLIC_URL}/submissions/{submission.id}/" if settings.PUBLIC_URL else None,
    )


def one_line(text: str) -> str:
    """The text on one line, with no character that is unsafe in a mail header, a terminal or a chat."""
    return " ".join(_UNSAFE_CHARACTERS.sub(" ", text).split())


def _outcome(submission: Submission, dag: Dag | None) -> str:
    """A DAG's outcome is its own. It can succeed by retrying failed jobs, or fail by a script alone."""
    if dag:
        return overview.state_of(dag) if dag.ended_at else "removed"
    state = counts.state_of_submission(submission)
    return state if state in ("failed", "removed") else "succeeded"


def _commonest_causes(
    jobs: QuerySet[Job], cause: tuple[str, str], describe: Callable[[Job], str]
) -> list[str]:
    """Group the jobs by the `cause` columns. Returns a line for each large group, and one for the rest."""
    grouped = (
        jobs.values_list(*cause).annotate(count=Count("id"), first=Min("id")).order_by("-count", "first")
    )
    groups = [(first, count) for *_, count, first in grouped]
    sizes = dict(groups[:MAX_PROBLEMS_SHOWN])
    firsts = Job.objects.in_bulk(sizes)
    lines = []
    for key, count in sizes.items():
        others = f" and {count - 1:,} more" if count > 1 else ""
        lines.append(f"Job {job_label(key)}{others}{describe(firsts[key])}")
    if rest := sum(count for _, count in groups[MAX_PROBLEMS_SHOWN:]):
        lines.append(f"And {counted(rest, 'job')} with other causes.")
    return lines


def _holds(submission: Submission) -> list[str]:
    def describe(job: Job) -> str:
        return f" held: {job.hold_reason or job.last_hold_reason}"

    if not submission.held:
        return []
    return _commonest_causes(unwanted_holds(submission), ("hold_code", "hold_subcode"), describe)


def _failed_jobs(submission: Submission) -> list[str]:
    def describe(job: Job) -> str:
        return f": {describe_exit(-job.exit_signal if job.exit_signal else job.exit_code or 0)}."

    if not submission.failed:
        return []
    return _commonest_causes(submission.jobs.filter(failed=True), ("exit_code", "exit_signal"), describe)


def _failed_nodes(dag: Dag) -> list[str]:
    failed = dag.nodes.filter(state=Node.State.FAILED).only("name", "outcome").order_by("id")
    lines = [f"Node {node.name} failed. {outcome_of(node).reason}" for node in failed[:MAX_PROBLEMS_SHOWN]]
    if (rest := count_nodes(dag, Node.State.FAILED) - len(lines)) > 0:
        lines.append(f"And {counted(rest, 'more node')} failed.")
    return [dag.reason, *lines] if dag.reason else lines
