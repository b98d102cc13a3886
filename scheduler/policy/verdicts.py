"""What periodic policy makes of one job: its own rules, the site's, and its limits of time and memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from caraway.language import classads
from caraway.language.values import ERROR, is_true
from caraway.protocol.hold_codes import MEMORY_SUBCODE, HoldCode
from scheduler.config import knobs
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job, SiteRule, State
from scheduler.models.jobs import ACTIVE, FINISHED
from scheduler.models.submissions import Universe
from scheduler.policy.hindsight import as_it_was
from scheduler.policy.rules import Rule

Verdict = Callable[[Ledger, Job], None]

ACTOR = "policy"
SLOW_SECONDS = 0.05  # of CPU time, for one expression
LOOP_RELEASES, LOOP_WINDOW, LONGEST_PAUSE = 5, 3600, 600
NEVER_LIFTED = (HoldCode.UserRequest, HoldCode.SpoolingInput)
OWN_RULES = {
    "hold": "PeriodicHold",
    "release": "PeriodicRelease",
    "remove": "PeriodicRemove",
    "vacate": "PeriodicVacate",
}
DURATIONS = {
    "AllowedJobDuration": HoldCode.JobDurationExceeded,
    "AllowedExecuteDuration": HoldCode.JobExecuteExceeded,
}


@dataclass(frozen=True)
class Site:
    rules: list[tuple[str, Rule]]
    """Each with what it does, in the order of trying."""
    enforces_memory: bool

    @classmethod
    def load(cls) -> Site:
        rules = [
            (it.kind, Rule(it.knob, it.expression, it.reason or "undefined", it.subcode or "undefined", True))
            for it in map(SiteRule.evaluable, SiteRule.objects.exclude(kind=SiteRule.Kind.SUBMIT))
        ]
        return cls(rules, knobs().flag("HOLD_IF_MEMORY_EXCEEDED"))


@dataclass(frozen=True)
class Timed:
    """A verdict that the passing of time has brought. It is wrong if the job had ended before then."""

    kind: str
    act: Verdict

    def __call__(self, ledger: Ledger, job: Job) -> None:
        self.act(ledger, job)


def can_act(kind: str, state: int, hold_code: int | None) -> bool:
    if hold_code == HoldCode.PoolRestored:  # only a person can tell whether it has run
        return False
    if kind == "release":
        return state == State.HELD and hold_code not in NEVER_LIFTED
    if kind == "vacate":
        return state in ACTIVE
    return state != State.REMOVED if kind == "remove" else state != State.HELD and state not in FINISHED


def verdict(job: Job, site: Site) -> Verdict | None:
    """Decided outside the writer's lock. It is to be carried out only if the job has not changed since."""
    if job.state == State.RUNNING and job.run_id is None and job.cluster.universe == Universe.VANILLA:
        return None  # it has ended, and whose fault that was is being weighed
    for found in _verdicts(job, JobAd(job), site):
        # A deferred job that has yet to start has a deadline, and its agent may know nothing of it
        if not (isinstance(found, Timed) and job.state == State.RUNNING and job.run and job.deadline is None):
            return found
        if job.run.checked_at is None:
            return lifecycle.request_check
    return None


def judge_running(ledger: Ledger, job: Job) -> None:
    """For a job whose agent has answered that it is still running."""
    _carry_out(ledger, job, _verdicts(job, JobAd(job), Site.load()))


def judge_ended(ledger: Ledger, job: Job, seconds_ago: float) -> None:
    """For a job that ran on unheard after a rule came true. To vacate it would only repeat its work."""
    then = as_it_was(job, seconds_ago)
    found = _verdicts(then, JobAd(then), Site.load())
    _carry_out(ledger, job, (it for it in found if isinstance(it, Timed) and it.kind != "vacate"))


def _carry_out(ledger: Ledger, job: Job, found: Iterator[Verdict]) -> None:
    if first := next(found, None):
        machine, ledger.actor = ledger.actor, ACTOR
        first(ledger, job)
        ledger.actor = machine


def _verdicts(job: Job, ad: JobAd, site: Site) -> Iterator[Verdict]:
    if job.state in FINISHED and job.run_id is None and not is_true(ad.value("LeaveJobInQueue")):
        yield lifecycle.leave_queue_if_done
    if job.state in ACTIVE and job.run_id:
        yield from _overrun(job, ad)
        if site.enforces_memory:
            yield from _out_of_memory(job, ad)
    own = [(kind, Rule.of_job(name, ad)) for kind, name in OWN_RULES.items()]
    for wanted in OWN_RULES:
        for kind, rule in (*own, *site.rules):
            if kind == wanted and can_act(kind, job.state, job.hold_code):
                yield from _tried(kind, rule, job, ad)


def _timed(expression: str, ad: JobAd) -> tuple[Any, bool]:
    """Its value, and whether it is slow twice running: once may be the garbage collector's doing."""
    for _ in range(2):
        began = time.thread_time()
        value = classads.evaluate(expression, ad)
        if time.thread_time() - began <= SLOW_SECONDS:
            return value, False
    return value, True


def _tried(kind: str, rule: Rule, job: Job, ad: JobAd) -> Iterator[Verdict]:
    value, slow = _timed(rule.expression, ad)
    if is_true(value):
        for found in _acting(kind, rule, job, ad):
            yield Timed(kind, found) if rule.reads_the_clock(ad) else found
    elif isinstance(value, classads.Unsafe):
        read = classads.closure(classads.own_references(rule.expression), ad).values()
        if (not rule.of_site or classads.could_be_unsafe(read)) and can_act("hold", job.state, None):
            reason = value.explained(f"For this job, {rule.name}")
            yield partial(lifecycle.hold, reason=reason, code=HoldCode.JobPolicyUndefined, rule=rule.name)
    elif (slow or value == ERROR) and not rule.of_site and can_act("hold", job.state, None):
        fault = f"takes more than {SLOW_SECONDS} seconds to evaluate" if slow else "evaluated to ERROR"
        reason = f"The job attribute {rule.name} expression '{rule.expression[:500]}' {fault}"
        yield partial(lifecycle.hold, reason=reason, code=HoldCode.JobPolicyUndefined, **rule.evidence(ad))


def _acting(kind: str, rule: Rule, job: Job, ad: JobAd) -> Iterator[Verdict]:
    why: dict[str, Any] = {"reason": rule.explain(ad), **rule.evidence(ad)}
    if kind == "hold":
        code = HoldCode.SystemPolicy if rule.of_site else HoldCode.JobPolicy
        yield partial(lifecycle.hold, code=code, subcode=rule.subcode_for(ad), **why)
    elif kind == "release":
        pause = _pause(job)
        if time.time() >= job.entered_state_at + pause:
            yield partial(lifecycle.release, looping=bool(pause), **why)
    elif kind == "remove":
        yield partial(lifecycle.remove, **why)
    elif job.run_id and job.state in ACTIVE:
        yield partial(lifecycle.evict, **why)


def _pause(job: Job) -> float:
    """How long a job stays held before policy may release it: ever longer, if rules pass it to and fro."""
    if job.holds < LOOP_RELEASES:
        return 0
    releases = job.events.filter(
        kind=Event.Kind.RELEASED, actor=ACTOR, at__gt=time.time() - LOOP_WINDOW
    ).count()
    return 0 if releases < LOOP_RELEASES else min(2.0 ** (releases - LOOP_RELEASES), LONGEST_PAUSE)


def _overrun(job: Job, ad: JobAd) -> Iterator[Verdict]:
    if job.deadline is not None:  # deferred, and yet to start
        return
    ran = time.time() - (job.started_at or job.entered_state_at)
    for name, code in DURATIONS.items():
        if (allowed := ad.number(name)) is not None and ran > allowed > 0:
            minutes, seconds = divmod(int(allowed), 60)
            what = "job" if code == HoldCode.JobDurationExceeded else "execute"
            clock = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
            reason = f"The job exceeded allowed {what} duration of {clock}"
            saw = {name: str(int(allowed)), "seconds run": str(int(ran))}
            yield Timed("hold", partial(lifecycle.hold, reason=reason, code=code, rule=name, saw=saw))


def _out_of_memory(job: Job, ad: JobAd) -> Iterator[Verdict]:
    used, given = ((job.run.peak_memory_kb if job.run else 0) + 1023) // 1024, job.memory_mb or 0
    if not used > given > 0:
        return
    asked = int(ad.number("RequestMemory") or given)  # slots are cut in steps, so it may have been given more
    facts = f"The job used {used:,} MB of memory, and asked for {asked:,} MB."
    evidence: dict[str, Any] = {"rule": "HOLD_IF_MEMORY_EXCEEDED"}
    evidence["saw"] = {"MemoryUsage": str(used), "RequestMemory": str(asked), "MemoryProvisioned": str(given)}
    if more := _next_memory(ad, given):

        def retry(ledger: Ledger, job: Job) -> None:
            lifecycle.edit(ledger, job, {"RequestMemory": str(more)}, "retry_request_memory")
            lifecycle.evict(
                ledger, job, f"{facts} It will run again with {more:,} MB.", fast=True, **evidence
            )

        yield retry
    else:
        reason = f"{facts} Raise request_memory, and release it."
        yield partial(
            lifecycle.hold, reason=reason, code=HoldCode.JobOutOfResources, subcode=MEMORY_SUBCODE, **evidence
        )


def _next_memory(ad: JobAd, given: int) -> int | None:
    """The next size that retry_request_memory, or its increase and maximum, allow."""
    count = classads.evaluate("isList(RetryRequestMemory) ? size(RetryRequestMemory) : 0", ad)
    sizes = [
        classads.evaluate(f"RetryRequestMemory[{at}]", ad) for at in range(count if type(count) is int else 0)
    ]
    if following := ad.number("NextRequestMemory"):
        sizes.append(min(following, ad.number("MaxRequestMemory") or 0))
    return next((int(size) for size in sizes if isinstance(size, int | float) and given < size < 2**40), None)
