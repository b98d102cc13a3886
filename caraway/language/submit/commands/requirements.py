"""The job's Requirements: the user's own, and a default clause for each thing that those do not mention."""

from __future__ import annotations

from collections.abc import Iterator

from caraway.language import classads
from caraway.language.submit.commands import containers, environment_file, url_transfers
from caraway.language.submit.commands.checkpoints import WHERE_THE_CHECKPOINT_IS, takes_checkpoints
from caraway.language.submit.commands.expressions import expression
from caraway.language.submit.commands.files import transfer_mode
from caraway.language.submit.commands.resources import requested
from caraway.language.submit.commands.universes import VANILLA, universe_number
from caraway.language.submit.job import Job
from caraway.language.submit.paths import grid_type, in_grid_universe
from caraway.language.submit.platforms import LINUX
from caraway.language.values import Ad, constant, quote

_OPSYS_ATTRIBUTES = frozenset(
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
    mentioned = classads.target_references(own) if own else frozenset()
    clauses = [f"({own})"] if own else []
    if in_grid_universe(job):  # a remote pool adds the clauses that suit its own machines
        arch = _arch_clauses(job, mentioned) if grid_type(job) == "condor" else []
        return {"Requirements": " && ".join(clauses + arch) if arch else own or "true"}
    if site := job.context.knobs.get("APPEND_REQUIREMENTS"):
        clauses.append(f"({site})")
    clauses += _arch_clauses(job, mentioned)
    if not mentioned & _OPSYS_ATTRIBUTES:
        clauses.append('(TARGET.OpSys == "LINUX")')
    clauses += _resource_clauses(job, mentioned)
    clauses += environment_file.machine_clauses(job)
    if universe_number(job) == VANILLA:
        clauses += _transfer_clauses(job, mentioned)
        clauses += url_transfers.clauses(job)
        clauses += containers.clauses(job)
    return {"Requirements": " && ".join(clauses)}


def _arch_clauses(job: Job, mentioned: frozenset[str]) -> list[str]:
    """A clause for the submitter's architecture, if the submitter runs Linux.

    Jobs run only on Linux, so a program that is sent from another system is a script or was built elsewhere.
    """
    platform = job.description.platform
    if "arch" in mentioned or not platform or platform.opsys != LINUX:
        return []
    return [f"(TARGET.Arch == {quote(platform.arch)})"]


def _resource_clauses(job: Job, mentioned: frozenset[str]) -> Iterator[str]:
    amounts = requested(job)
    if "Disk" not in amounts and "disk" not in mentioned:
        yield "(TARGET.Disk >= DiskUsage)"
    for resource in dict.fromkeys(["Disk", "Memory", "Cpus", *sorted(amounts, key=str.lower)]):
        amount = constant(amounts.get(resource, "0"))
        if amount == 0 or (resource in ("Cpus", "Memory") and amount == 1):
            continue
        if resource.lower() in mentioned and resource not in ("Disk", "Memory"):
            continue
        if isinstance(amount, str):
            yield f"regexp(Request{resource},TARGET.{resource})"
        else:
            yield f"(TARGET.{resource} >= Request{resource})"


def _transfer_clauses(job: Job, mentioned: frozenset[str]) -> Iterator[str]:
    should, _ = transfer_mode(job)
    can_share_files = bool(job.context.file_system_domain) and "filesystemdomain" not in mentioned
    if should == "NO":
        if can_share_files:
            yield _SAME_DOMAIN
    elif "hasfiletransfer" not in mentioned:
        yield f"({_SAME_DOMAIN} || {_TRANSFERS})" if can_share_files and should == "IF_NEEDED" else _TRANSFERS
    if can_share_files and should == "IF_NEEDED" and takes_checkpoints(job):
        yield WHERE_THE_CHECKPOINT_IS
