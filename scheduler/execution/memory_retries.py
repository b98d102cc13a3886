"""What becomes of a job that its machine stopped for memory: it asks for more, or else it is held."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass

from caraway.errors import Conflict
from caraway.language import classads
from caraway.language.gpu_conditions import gpu_condition_for_slots
from caraway.language.interactive import is_interactive
from caraway.language.values import is_true, lowered
from caraway.protocol import Ending
from caraway.protocol.hold_codes import MEMORY_SUBCODE, HoldCode
from scheduler.execution.larger_requests import LARGEST, own_sizes, size_or_zero
from scheduler.jobs import lifecycle
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import Ledger
from scheduler.models import Job, Run, Slot

MATCHING_SECONDS = 0.5  # under the writer's lock


@dataclass(frozen=True)
class _Shortage:
    """Sizes are in MB."""

    used: int
    given: int  # a slot rounds requests up
    is_hard: bool

    @property
    def too_little(self) -> int:
        return max(self.used, self.given)

    @property
    def is_machines_fault(self) -> bool:
        """The kernel killed it though it was within its memory, as when other programs fill the machine."""
        return self.used < self.given

    @property
    def words(self) -> str:
        if self.is_machines_fault:
            share = f"{self.used:,} MB of its {self.given:,} MB"
            return f"The machine ran out of memory while the job used {share}."
        if self.is_hard and self.used == self.given:
            return f"The job reached its memory limit of {self.given:,} MB."
        facts = f"The job used {self.used:,} MB of memory, and was given {self.given:,} MB."
        return facts if self.is_hard else f"{facts} The machine had no more to spare."

    def evidence(self, run: Run) -> lifecycle.Evidence:
        saw = {"MemoryUsage": str(self.used), "MemoryProvisioned": str(self.given)}
        rule = "HOLD_IF_MEMORY_EXCEEDED" if self.is_hard else "RequestMemory"
        return {"run": run.id, "rule": rule, "saw": saw}


class _NoMore(Exception):
    """Says why a job cannot be given more memory."""


def retry_or_hold(ledger: Ledger, job: Job, run: Run, peak_kb: int) -> None:
    """Decide on the job of a closed run. It has not exited, so this uses up none of its retries."""
    is_hard = run.machine.agent_settings.memory_limit_is_hard
    shortage = _Shortage((peak_kb + 1023) // 1024, run.memory_mb, is_hard)
    evidence = shortage.evidence(run)
    try:
        if shortage.is_machines_fault and not _ran_out_with_as_much(run):
            outlook = "It will run again."
        else:
            outlook = f"It will run again with {_raise_request(ledger, job, run, shortage):,} MB."
    except _NoMore as why:
        reason = f"{shortage.words} {why}"
        lifecycle.hold(ledger, job, reason, HoldCode.JobOutOfResources, MEMORY_SUBCODE, **evidence)
    else:
        started = run.started_at is not None
        lifecycle.evict(ledger, job, f"{shortage.words} {outlook}", started=started, **evidence)


def _ran_out_with_as_much(run: Run) -> bool:
    """If so, it may have been promised more than a machine can give, and must not go round for ever."""
    earlier = Run.objects.filter(job=run.job_id, id__lt=run.id, ending=Ending.OUT_OF_MEMORY)
    return earlier.filter(memory_mb__gte=run.memory_mb).exists()


def _raise_request(ledger: Ledger, job: Job, run: Run, shortage: _Shortage) -> int:
    """Returns what the job now asks for. Raises _NoMore."""
    ad = JobAd(job)
    asked = size_or_zero(ad.value("RequestMemory"))
    # It may have been edited meanwhile, or be an expression of MemoryUsage
    has_grown = asked > shortage.too_little and not shortage.is_hard
    size = _fitted(job, run, asked if has_grown else _wanted(ad, shortage), shortage.too_little)
    if size == asked:
        return size
    try:
        lifecycle.edit(ledger, job, {"RequestMemory": str(size)}, "It ran out of memory.")
    except Conflict as error:
        raise _NoMore(f"Its request cannot be raised: {error}") from None
    return size


def _wanted(ad: JobAd, shortage: _Shortage) -> int:
    """The first size that is not known to be too little: of the job's own, or else by doubling."""
    ceiling = ad.number("MaxRequestMemory") or LARGEST
    if ceiling <= shortage.too_little:
        raise _NoMore(f"retry_request_memory_max allows it no more than {ceiling:,.0f} MB.")
    asked = size_or_zero(ad.value("RequestMemory")) or shortage.given
    sizes = own_sizes(ad, "Memory", asked)
    if not shortage.is_hard:
        sizes = itertools.chain(sizes, (max(asked, 1) << step for step in itertools.count(1)))
    for size in sizes:
        if size > shortage.too_little:
            return int(min(size, ceiling))
    raise _NoMore("Raise request_memory, and release it.")


def _fitted(job: Job, run: Run, wanted: int, too_little: int) -> int:
    """`wanted`, or the memory of the largest slot that could run the job, even if it is busy or away."""
    offered = Slot.offered_memory(is_interactive(JobAd(job)))
    slots = Slot.objects.annotate(offered_mb=offered).filter(retired=False, offered_mb__gt=too_little)
    if slots.filter(id=run.slot_id or 0, offered_mb__gte=wanted).exists():
        return wanted
    ad = dict(JobAd(job))
    condition = "MY.Requirements"
    if "requiregpus" in ad:
        condition += f" && ({gpu_condition_for_slots(ad['requiregpus'], frozenset(ad))})"
    job_scope = classads.Scope(ad)
    account = job.owner.unix_account or None
    enough_at = time.thread_time() + MATCHING_SECONDS
    for slot in slots.select_related("machine").order_by("-offered_mb").iterator():
        size = min(wanted, slot.offered_mb)
        if slot.id == run.slot_id or time.thread_time() > enough_at:
            return size
        if slot.machine.accounts and slot.machine.reported_accounts.refusal(account):
            continue
        job_scope.set("requestmemory", str(size))
        slot_scope = classads.Scope(lowered(slot.ad))
        is_wanted = is_true(job_scope.evaluate(condition, slot_scope))
        if is_wanted and is_true(slot_scope.evaluate("MY.Requirements", job_scope)):
            return size
    raise _NoMore("No machine that could run it has more.")
