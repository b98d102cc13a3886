"""What periodic policy does to one job, by its own rules, the site's, and its time limits."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from caraway.language import classads
from caraway.language.values import ERROR, is_true
from caraway.protocol.hold_codes import HoldCode
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import RESTART_TIME, JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.models import Event, Job, SiteRule, State
from scheduler.models.jobs import ACTIVE, FINISHED
from scheduler.models.submissions import Universe
from scheduler.policy.hindsight import as_it_was
from scheduler.policy.rules import Rule

Verdict = Callable[[Ledger, Job], None]
"""A change that policy has decided on, to be made under a ledger."""

ACTOR = "policy"
SLOW_SECONDS = 0.05  # of CPU time, for one expression
# A job that policy has released this often in this many seconds is looping, and its releases are delayed
LOOP_RELEASES = 5
LOOP_WINDOW = 3600
LONGEST_PAUSE = 600  # seconds
NEVER_RELEASED = (HoldCode.UserRequest, HoldCode.SpoolingInput)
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
    """The policy that the admin has set for every job."""

    rules: list[tuple[str, Rule]]
    """Each rule with its kind, such as `hold`, in the order in which they are tried."""

    @classmethod
    def load(cls) -> Site:
        rules = []
        for stored in SiteRule.objects.exclude(kind=SiteRule.Kind.SUBMIT):
            row = stored.evaluable()
            reason = row.reason or "undefined"
            subcode = row.subcode or "undefined"
            rules.append((row.kind, Rule(row.knob, row.expression, reason, subcode, of_site=True)))
        return cls(rules)


@dataclass(frozen=True)
class ClockVerdict:
    """A verdict that depends on the time, and so is wrong if the job has ended and not yet been reported."""

    kind: str
    act: Verdict

    def __call__(self, ledger: Ledger, job: Job) -> None:
        self.act(ledger, job)


def can_act(kind: str, state: int, hold_code: int | None) -> bool:
    """Whether a rule of this kind applies to a job in this state."""
    if hold_code == HoldCode.PoolRestored:  # only a person can tell whether it has run
        return False
    if kind == "release":
        return state == State.HELD and hold_code not in NEVER_RELEASED
    if kind == "vacate":
        return state in ACTIVE
    if kind == "remove":
        return state != State.REMOVED
    return state != State.HELD and state not in FINISHED


def verdict(job: Job, site: Site) -> Verdict | None:
    """The first verdict on a job, if any. It holds only as long as the job's version does not change.

    If that depends on the clock and the job is running, the verdict is to ask its agent first. The job is
    then judged again by `judge_running` or `judge_ended`.
    """
    if job.state == State.RUNNING and job.run_id is None and job.cluster.universe == Universe.VANILLA:
        return None  # its run has failed, and the negotiator has yet to decide whose fault that was
    # A deferred job that has yet to start still has its deadline, and its agent may know nothing of it
    run = job.run if job.state == State.RUNNING and job.deadline is None else None
    for found in _verdicts(job, JobAd(job), site):
        if run is None or not isinstance(found, ClockVerdict):
            return found
        if run.checked_at is None:
            return lifecycle.request_check
    return None


def judge_running(ledger: Ledger, job: Job) -> None:
    """Apply policy to a job whose agent has answered that it is still running."""
    _carry_out_first(ledger, job, _verdicts(job, JobAd(job), Site.load()))


def judge_ended(ledger: Ledger, job: Job, seconds_ago: float) -> None:
    """Apply the time limits that a job had passed when it ended, while its agent was out of contact.

    A rule that vacates is skipped, since it would only make the job repeat its work.
    """
    job_at_exit = as_it_was(job, seconds_ago)
    verdicts = _verdicts(job_at_exit, JobAd(job_at_exit), Site.load())
    limits = (found for found in verdicts if isinstance(found, ClockVerdict) and found.kind != "vacate")
    _carry_out_first(ledger, job, limits)


def _carry_out_first(ledger: Ledger, job: Job, verdicts: Iterator[Verdict]) -> None:
    if first := next(verdicts, None):
        reporting_machine = ledger.actor
        ledger.actor = ACTOR
        first(ledger, job)
        ledger.actor = reporting_machine


def _verdicts(job: Job, ad: JobAd, site: Site) -> Iterator[Verdict]:
    """Every verdict that applies, in order of precedence. Each rule is evaluated only when it is reached."""
    if job.state in FINISHED and job.run_id is None and not is_true(ad.value("LeaveJobInQueue")):
        yield lifecycle.leave_queue_if_done
    if job.state in ACTIVE and job.run_id:
        yield from _over_duration(job, ad)
    own = [(kind, Rule.of_job(name, ad)) for kind, name in OWN_RULES.items()]
    for wanted in OWN_RULES:
        for kind, rule in (*own, *site.rules):
            if kind == wanted and can_act(kind, job.state, job.hold_code):
                yield from _try_rule(kind, rule, job, ad)


def _evaluate_timed(expression: str, ad: JobAd) -> tuple[Any, bool]:
    """The value, and whether it was slow twice in a row. Once may be only a garbage collection."""
    for _ in range(2):
        began = time.thread_time()
        value = classads.evaluate(expression, ad)
        if time.thread_time() - began <= SLOW_SECONDS:
            return value, False
    return value, True


def _try_rule(kind: str, rule: Rule, job: Job, ad: JobAd) -> Iterator[Verdict]:
    value, slow = _evaluate_timed(rule.expression, ad)
    if is_true(value):
        for found in _rule_action(kind, rule, job, ad):
            yield ClockVerdict(kind, found) if rule.reads_the_clock(ad) else found
    elif isinstance(value, classads.Unsafe):
        # A site's rule holds the job only if the job's own attributes could be what made it unsafe
        attributes_read = classads.closure(classads.own_references(rule.expression), ad).values()
        is_jobs_fault = not rule.of_site or classads.could_be_unsafe(attributes_read)
        if is_jobs_fault and can_act("hold", job.state, None):
            reason = value.explained(f"For this job, {rule.name}")
            yield partial(lifecycle.hold, reason=reason, code=HoldCode.JobPolicyUndefined, rule=rule.name)
    elif (slow or value == ERROR) and not rule.of_site and can_act("hold", job.state, None):
        fault = f"takes more than {SLOW_SECONDS} seconds to evaluate" if slow else "evaluated to ERROR"
        reason = f"The job attribute {rule.name} expression '{rule.expression[:500]}' {fault}"
        yield partial(lifecycle.hold, reason=reason, code=HoldCode.JobPolicyUndefined, **rule.evidence(ad))


def _rule_action(kind: str, rule: Rule, job: Job, ad: JobAd) -> Iterator[Verdict]:
    """The verdict of a rule that is true, unless it cannot act yet."""
    reason = rule.explain(ad)
    evidence = rule.evidence(ad)
    if kind == "hold":
        code = HoldCode.SystemPolicy if rule.of_site else HoldCode.JobPolicy
        yield partial(lifecycle.hold, code=code, subcode=rule.subcode_for(ad), reason=reason, **evidence)
    elif kind == "release":
        delay = _release_delay(job)
        if time.time() >= job.entered_state_at + delay:
            yield partial(lifecycle.release, looping=bool(delay), reason=reason, **evidence)
    elif kind == "remove":
        yield partial(lifecycle.remove, reason=reason, **evidence)
    elif job.run_id and job.state in ACTIVE:
        yield partial(lifecycle.evict, reason=reason, **evidence)


def _release_delay(job: Job) -> float:
    """Seconds that a job stays held before policy may release it. They double each time that it loops."""
    if job.holds < LOOP_RELEASES:
        return 0
    releases = job.events.filter(
        kind=Event.Kind.RELEASED, actor=ACTOR, at__gt=time.time() - LOOP_WINDOW
    ).count()
    return 0 if releases < LOOP_RELEASES else min(2.0 ** (releases - LOOP_RELEASES), LONGEST_PAUSE)


def _over_duration(job: Job, ad: JobAd) -> Iterator[Verdict]:
    if job.deadline is not None:  # deferred, and yet to start
        return
    for name, code in DURATIONS.items():
        allowed = ad.number(name)
        since = job.started_at or job.entered_state_at
        if code == HoldCode.JobExecuteExceeded:  # which limits the time from one checkpoint to the next
            since = max(since, ad.number(RESTART_TIME) or 0)
        seconds_run = time.time() - since
        if allowed is not None and 0 < allowed < seconds_run:
            minutes, seconds = divmod(int(allowed), 60)
            hours, minutes = divmod(minutes, 60)
            what = "job" if code == HoldCode.JobDurationExceeded else "execute"
            reason = f"The job exceeded allowed {what} duration of {hours:02}:{minutes:02}:{seconds:02}"
            saw = {name: str(int(allowed)), "seconds run": str(int(seconds_run))}
            yield ClockVerdict("hold", partial(lifecycle.hold, reason=reason, code=code, rule=name, saw=saw))
