"""What becomes of a job that has exited. Decided in the transaction that records the exit."""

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
    """Hold, retry or complete the job. A rule that is undefined lets it go, as in HTCondor.

    The job may have been held or requeued after its exit. Only a result that is final lifts such a hold.
    """
    ad = JobAd(as_it_was(job, seconds_ago))
    holds, leaves = ad.value("OnExitHold"), ad.value("OnExitRemove")
    unsafe = next((it for it in (holds, leaves) if isinstance(it, Unsafe)), None)
    if job.state == State.HELD and (is_true(holds) or unsafe):
        return
    if is_true(holds):
        rule = Rule.of_job("OnExitHold", ad)
        reason, subcode = rule.explain(ad), rule.subcode_for(ad)
        lifecycle.hold(ledger, job, reason, HoldCode.JobPolicy, subcode, **rule.evidence(ad) | evidence)
    elif unsafe:
        reason = unsafe.explained("The job's exit policy")
        lifecycle.hold(ledger, job, reason, HoldCode.JobPolicyUndefined, **evidence)
    elif leaves == 0:
        rule = Rule.of_job("OnExitRemove", ad)
        lifecycle.retry(ledger, job, rule.explain(ad, "FALSE"), **rule.evidence(ad) | evidence)
    else:
        lifecycle.complete(ledger, job, **evidence)
