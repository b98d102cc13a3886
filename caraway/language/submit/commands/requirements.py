"""The job's Requirements: the user's own, and a clause for each need that those leave unsaid."""

from __future__ import annotations

from collections.abc import Iterator

from caraway.language import classads
from caraway.language.submit.commands.basics import VANILLA, universe_number
from caraway.language.submit.commands.expressions import expression
from caraway.language.submit.commands.files import transfer_mode
from caraway.language.submit.commands.resources import requested
from caraway.language.submit.job import Job
from caraway.language.submit.paths import grid_type, in_grid_universe
from caraway.language.submit.platforms import LINUX
from caraway.language.values import Ad, constant, quote

_SYSTEM_NAMES = frozenset(
    {"opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"}
)
_SAME_DOMAIN = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_TRANSFERS = "(TARGET.HasFileTransfer)"


def requirements(job: Job) -> Ad:
    if forced := expression(job, "my.requirements"):
        if job.command("requirements"):
            job.warn("requirements", "+Requirements overrides requirements. Remove one of the two.")
        return {"Requirements": forced}
    own = expression(job, "requirements")
    named = classads.target_references(own) if own else frozenset()
    clauses = [f"({own})"] if own else []
    if in_grid_universe(job):  # a remote pool adds the clauses that suit its own machines
        arch = _arch(job, named) if grid_type(job) == "condor" else []
        return {"Requirements": " && ".join(clauses + arch) if arch else own or "true"}
    if site := job.context.knobs.get("APPEND_REQUIREMENTS"):
        clauses.append(f"({site})")
    clauses += _arch(job, named)
    if not named & _SYSTEM_NAMES:
        clauses.append('(TARGET.OpSys == "LINUX")')
    clauses += _resources(job, named)
    if universe_number(job) == VANILLA:
        clauses += _files(job, named)
    return {"Requirements": " && ".join(clauses)}


def _arch(job: Job, named: frozenset[str]) -> list[str]:
    """Jobs run on Linux alone, so what is sent from another system is a script, or was not built there."""
    platform = job.description.platform
    if "arch" in named or not platform or platform.opsys != LINUX:
        return []
    return [f"(TARGET.Arch == {quote(platform.arch)})"]


def _resources(job: Job, named: frozenset[str]) -> Iterator[str]:
    amounts = requested(job)
    if "Disk" not in amounts and "disk" not in named:
        yield "(TARGET.Disk >= DiskUsage)"
    for resource in dict.fromkeys(["Disk", "Memory", "Cpus", *sorted(amounts, key=str.lower)]):
        amount = constant(amounts.get(resource, "0"))
        if amount == 0 or (resource in ("Cpus", "Memory") and amount == 1):
            continue
        if resource.lower() in named and resource not in ("Disk", "Memory"):
            continue
        if isinstance(amount, str):
            yield f"regexp(Request{resource},TARGET.{resource})"
        else:
            yield f"(TARGET.{resource} >= Request{resource})"


def _files(job: Job, named: frozenset[str]) -> Iterator[str]:
    should, _ = transfer_mode(job)
    shares = bool(job.context.file_system_domain) and "filesystemdomain" not in named
    if should == "NO":
        if shares:
            yield _SAME_DOMAIN
    elif "hasfiletransfer" not in named:
        yield f"({_SAME_DOMAIN} || {_TRANSFERS})" if shares and should == "IF_NEEDED" else _TRANSFERS
