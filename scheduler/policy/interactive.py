"""The time limit and the idle limit of interactive jobs: warning of each, and then ending the job."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from caraway.errors import BadInput
from caraway.language.interactive import TIME_LIMIT, in_words, is_interactive, roughly
from caraway.language.values import constant
from scheduler.compiled_queries.sweep import any_interactive_run
from scheduler.config import Knobs, knobs
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import InteractiveRun, Job, Run, State

Limit = Literal["time", "idle"]


@dataclass(frozen=True)
class Limits:
    """The pool's settings, in seconds."""

    default: float
    most: float
    idle: float
    warning: float

    @classmethod
    def of(cls, settings: Knobs) -> Limits:
        most = settings.number("INTERACTIVE_MAX_TIME")
        idle = settings.number("INTERACTIVE_IDLE_TIME") or math.inf
        default = min(settings.number("INTERACTIVE_DEFAULT_TIME"), most)
        return cls(default, most, idle, settings.number("INTERACTIVE_WARNING_TIME"))

    def notice(self, limit: float) -> float:
        """How long before a limit its warning comes."""
        return min(self.warning, limit / 2)


@dataclass(frozen=True)
class TimeLeft:
    ends_at: float
    """At its time limit."""
    seconds_left: float
    can_extend: bool
    warning: str
    """A sentence, if its end is near."""
    seconds_to_warning: float
    """Until there can be a warning, as things stand."""
    end_reason: str
    """Why it is being ended, if it is."""


def check_time_limit(ad: JobAd) -> None:
    """Raise BadInput if an interactive job asks for a time that it cannot have."""
    if not (is_interactive(ad) and (text := ad.get(TIME_LIMIT.lower()))):
        return
    asked = constant(text)
    if isinstance(asked, bool) or not isinstance(asked, int | float) or not asked >= 1:
        raise BadInput(f"{TIME_LIMIT} must be a plain number of seconds, at least 1.")
    most = Limits.of(knobs()).most
    if asked > most:
        raise BadInput(f"An interactive job may run for at most {in_words(most)} (INTERACTIVE_MAX_TIME).")


def begin(job: Job, run: Run, now: float) -> None:
    """Start the clocks of a run that has just started, if its job is interactive. Call it as the writer."""
    ad = JobAd(job)
    if is_interactive(ad):
        limits = Limits.of(knobs())
        seconds = min(ad.number(TIME_LIMIT) or limits.default, limits.most)
        InteractiveRun.objects.get_or_create(run_id=run.id, defaults={"seconds": seconds, "used_at": now})


def note_use(run_id: int, now: float) -> None:
    InteractiveRun.objects.filter(run=run_id).update(used_at=now, warned_of_idling_at=None)


def clocks_of(job: Job) -> InteractiveRun | None:
    """None unless the job is interactive and its run has started."""
    if job.run_id is None or not is_interactive(JobAd(job)):
        return None
    return InteractiveRun.objects.select_related("run").filter(run=job.run_id).first()


def time_left(job: Job) -> TimeLeft | None:
    clocks = clocks_of(job)
    if clocks is None:
        return None
    limits = Limits.of(knobs())
    now = time.time()
    warning_times = {limit: _warns_at(clocks, limits, limit) for limit in _by_urgency(clocks, limits)}
    near = next((limit for limit, at in warning_times.items() if at <= now), None)
    is_ending = clocks.run.stopping
    ends_at = _ends_at(clocks, limits, "time")
    return TimeLeft(
        ends_at=ends_at,
        seconds_left=max(ends_at - now, 0),
        can_extend=clocks.seconds < limits.most and not is_ending,
        warning=_warning(job, clocks, limits, near, now) if near and not is_ending else "",
        seconds_to_warning=max(min(warning_times.values()) - now, 0),
        end_reason=clocks.end_reason or ("It is being stopped." if is_ending else ""),
    )


def _ends_at(clocks: InteractiveRun, limits: Limits, limit: Limit) -> float:
    if limit == "time":
        return (clocks.run.started_at or clocks.run.created_at) + clocks.seconds
    # A warning that came late, as after an outage, still leaves its whole notice
    after_warning = (clocks.warned_of_idling_at or 0) + limits.notice(limits.idle)
    return max(clocks.used_at + limits.idle, after_warning)


def _warns_at(clocks: InteractiveRun, limits: Limits, limit: Limit) -> float:
    if limit == "time":
        return _ends_at(clocks, limits, limit) - limits.notice(clocks.seconds)
    return clocks.used_at + limits.idle - limits.notice(limits.idle)


def _by_urgency(clocks: InteractiveRun, limits: Limits) -> list[Limit]:
    both: list[Limit] = ["time", "idle"]
    return sorted(both, key=lambda limit: _ends_at(clocks, limits, limit))


def _warning(job: Job, clocks: InteractiveRun, limits: Limits, limit: Limit, now: float) -> str:
    left = roughly(max(_ends_at(clocks, limits, limit) - now, 0))
    if limit == "idle":
        return f"Job {job.label} is not being used, and ends in {left} unless it is."
    advice = "Save your work."
    if clocks.seconds < limits.most:
        advice = f"Save your work, or extend it on its page or with `caraway extend {job.label}`."
    return f"Job {job.label} reaches its time limit in {left}. {advice}"


def _next_step(clocks: InteractiveRun, limits: Limits, now: float) -> tuple[Limit, bool] | None:
    """The limit that calls for something now, and whether that is the end and not only the warning."""
    was_warned = {"time": clocks.warned_of_time, "idle": clocks.warned_of_idling_at is not None}
    for limit in _by_urgency(clocks, limits):
        if now >= _ends_at(clocks, limits, limit) and (was_warned[limit] or limit == "time"):
            return limit, True
        if now >= _warns_at(clocks, limits, limit) and not was_warned[limit]:
            return limit, False
    return None


def enforce(notify: Callable[[Job, str], None]) -> None:
    """Warn and end the jobs that are due. `notify` is called with each warning, in its transaction."""
    if not any_interactive_run():
        return
    limits = Limits.of(knobs())
    going = InteractiveRun.objects.select_related("run").exclude(run__order__in=Run.STOPPING_ORDERS)
    due = [clocks.run_id for clocks in going if _next_step(clocks, limits, time.time())]
    if not due:
        return
    with open_ledger("policy") as ledger:
        for clocks in going.filter(run__in=due):  # again, since one may have been used or extended meanwhile
            if not (step := _next_step(clocks, limits, ledger.now)):
                continue
            limit, is_over = step
            (job,) = ledger.load(Job.objects.filter(id=clocks.run.job_id))
            if not is_over:
                _warn(ledger, job, clocks, limits, limit, notify)
            elif limit == "time":
                end(ledger, job, f"It reached its time limit of {in_words(clocks.seconds)}.")
            else:
                end(ledger, job, f"It was not used for {in_words(limits.idle)}.")


def _warn(
    ledger: Ledger,
    job: Job,
    clocks: InteractiveRun,
    limits: Limits,
    limit: Limit,
    notify: Callable[[Job, str], None],
) -> None:
    if limit == "time":
        clocks.warned_of_time = True
    else:
        clocks.warned_of_idling_at = ledger.now
    clocks.save()
    warning = _warning(job, clocks, limits, limit, ledger.now)
    lifecycle.warn(ledger, job, warning)
    lifecycle.request_check(ledger, job)  # which carries the warning to its terminals
    notify(job, warning)


def end(ledger: Ledger, job: Job, reason: str) -> None:
    """Have a started job's agent stop it and send its files. The job completes when that is reported."""
    InteractiveRun.objects.filter(run=job.run_id).update(end_reason=reason)
    if job.state == State.SUSPENDED:
        lifecycle.resume(ledger, job, "It is being ended.")
    lifecycle.record_ending(ledger, job, reason)
    lifecycle.stop_run(ledger, job)
