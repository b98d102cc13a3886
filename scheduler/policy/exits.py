"""The exit policy, on_exit_hold and on_exit_remove, applied in the transaction that records the exit."""

from __future__ import annotations

from typing import Unpack

from caraway.language.classads import Unsafe
from caraway.language.values import is_true
from caraway.protocol.hold_codes import HoldCode
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.jobs.lifecycle import Evidence
from scheduler.models import Job, State
from scheduler.policy.hindsight import as_it_was
from scheduler.policy.rules import Rule


def apply_exit_policy(ledger: Ledger, job: Job, seconds_ago: float = 0, **evidence: Unpack[Evidence]) -> None:
    """Hold, retry or complete a job whose program exited `seconds_ago`.

    An undefined rule lets the job complete, as in HTCondor. If the job was held or requeued after it exited,
    that stands unless the job completes.
    """
    ad = JobAd(as_it_was(job, seconds_ago))
    on_exit_hold = ad.value("OnExitHold")
    on_exit_remove = ad.value("OnExitRemove")
    unsafe = next((value for value in (on_exit_hold, on_exit_remove) if isinstance(value, Unsafe)), None)
    if job.state == State.HELD and (is_true(on_exit_hold) or unsafe):
        return
    if is_true(on_exit_hold):
        rule = Rule.of_job("OnExitHold", ad)
        reason = rule.explain(ad)
        subcode = rule.subcode_for(ad)
        lifecycle.hold(ledger, job, reason, HoldCode.JobPolicy, subcode, **rule.evidence(ad) | evidence)
    elif unsafe:
        reason = unsafe.explained("The job's exit policy")
        lifecycle.hold(ledger, job, reason, HoldCode.JobPolicyUndefined, **evidence)
    elif on_exit_remove == 0:  # false or zero, but not undefined
        rule = Rule.of_job("OnExitRemove", ad)
        lifecycle.retry(ledger, job, rule.explain(ad, "FALSE"), **rule.evidence(ad) | evidence)
    else:
        lifecycle.complete(ledger, job, **evidence)
