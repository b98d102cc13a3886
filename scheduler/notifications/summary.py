"""What a notice says. A webhook gets it as JSON, and a mail as text."""

from __future__ import annotations

import re
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Count, Min, QuerySet
from msgspec import Struct

from caraway.protocol.hold_codes import HoldCode
from scheduler.dags import overview, rescue
from scheduler.dags.attempts import describe_exit, outcome_of
from scheduler.models import Dag, Job, Node, State, Submission
from scheduler.models.jobs import job_label

SHOWN = 5  # problems of each kind
_ASKED_FOR = (HoldCode.UserRequest, HoldCode.SubmittedOnHold, HoldCode.SpoolingInput)
# With those that turn the direction of writing, and halves of surrogate pairs
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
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
    return submission.jobs.filter(state=State.HELD).exclude(hold_code__in=_ASKED_FOR)


def of(submission: Submission) -> Summary:
    dag = rescue.latest_run(submission)
    outcome = _outcome(submission, dag) if submission.finished_at else None
    counts = submission.totals | {
        "completed": submission.completed - submission.failed,
        "failed": submission.failed,
    }
    tally = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "no jobs"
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
    """Fit for a mail's header, a terminal or a chat."""
    return " ".join(_CONTROLS.sub(" ", text).split())


def _outcome(submission: Submission, dag: Dag | None) -> str:
    """A DAG may succeed though jobs failed, which were retried, or fail by a script though none did."""
    if dag:
        return overview.state_of(dag) if dag.ended_at else "removed"
    return "failed" if submission.failed else "removed" if submission.removed else "succeeded"


def _commonest(jobs: QuerySet[Job], *cause: str) -> list[tuple[str, Job]]:
    """For each cause, words that name its jobs, and the first of them."""
    groups = jobs.values(*cause).annotate(count=Count("id"), first=Min("id")).order_by("-count", "first")
    counts = {group["first"]: group["count"] for group in groups[:SHOWN]}
    firsts = Job.objects.in_bulk(counts)
    return [
        (f"Job {job_label(key)}" + f" and {count - 1:,} more" * (count > 1), firsts[key])
        for key, count in counts.items()
    ]


def _holds(submission: Submission) -> list[str]:
    causes = _commonest(unwanted_holds(submission), "hold_code", "hold_subcode") if submission.held else []
    return [f"{named} held: {job.hold_reason or job.last_hold_reason}" for named, job in causes]


def _failed_jobs(submission: Submission) -> list[str]:
    if not submission.failed:
        return []
    causes = _commonest(submission.jobs.filter(failed=True), "exit_code", "exit_signal")
    return [
        f"{named}: {describe_exit(-job.exit_signal if job.exit_signal else job.exit_code or 0)}."
        for named, job in causes
    ]


def _failed_nodes(dag: Dag) -> list[str]:
    failed = dag.nodes.filter(state=Node.State.FAILED).only("name", "outcome").order_by("id")[:SHOWN]
    return [
        *filter(None, [dag.reason]),
        *(f"Node {node.name} failed. {outcome_of(node).reason}" for node in failed),
    ]
