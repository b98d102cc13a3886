"""What a run is given of its machine, and how it is kept to that."""

from __future__ import annotations

from caraway.language import classads
from caraway.language.values import is_true
from caraway.resources import Resources
from scheduler.jobs.ads import JobAd
from scheduler.models import Run


def resources_of(run: Run, ad: JobAd) -> Resources:
    settings = run.machine.agent_settings
    offered_cpus = run.slot.ad.get("TotalCpus", "") if run.slot else ""
    rule = settings.cpu_affinity if run.slot else ""
    return Resources(
        cpus=run.cpus,
        memory_mb=run.memory_mb,
        disk_kb=run.disk_kb,
        share_of_cpus=run.cpus / max(int(offered_cpus), 1) if offered_cpus.isdecimal() else 0,
        max_processes=settings.max_processes,
        is_pinned=bool(rule) and is_true(classads.evaluate(rule, ad)),
    )
