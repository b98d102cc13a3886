"""A submit file that would make a job once more, to be changed and submitted again."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from caraway.errors import BadInput, NotFound
from caraway.language import classads
from caraway.language.arguments import job_environment, quoted_environment
from caraway.language.clauses import clauses
from caraway.language.old_strings import to_old
from caraway.language.submit import Context, Description, expand, parse
from caraway.language.submit.macros import expanded_text
from caraway.language.submit.platforms import Platform
from caraway.language.values import Ad, lowered, quote
from scheduler.jobs.ads import JobAd, overlaid
from scheduler.models import Cluster, Job, Machine
from scheduler.models.jobs import in_cluster
from scheduler.models.submissions import Universe
from scheduler.submit import environments, uploads
from scheduler.submit.previews import words_of
from scheduler.submit.shell_command import quoted_arguments

MOST_FAILED = 1000
_STRINGS = {
    "iwd": "initialdir",
    "in": "input",
    "out": "output",
    "err": "error",
    "transferinput": "transfer_input_files",
    "transferoutput": "transfer_output_files",
    "shouldtransferfiles": "should_transfer_files",
}
_EXPRESSIONS = {
    "requestcpus": "request_cpus",
    "requestmemory": "request_memory",
    "requestdisk": "request_disk",
    "requestgpus": "request_gpus",
    "rank": "rank",
}
_LEFT_BEHIND = (
    # Said by the first lines, in another form
    "cmd", "args", "arguments", "env", "envdelim", "environment", "requirements", "transferexecutable",
    # True of that submission alone
    "owner", "user", "jobbatchname", "jobuniverse", "filesystemdomain", "userlog", "deferraltime",
    "leavejobinqueue", "executablesize", "imagesize", "diskusage", "transferinputsizemb", "totalsubmitprocs",
    "jobsubmitmethod", "jobsubmitfile", "inputfromclient", "erasedvariables", "undeliveredrun",
)  # fmt: skip
_FAMILIES = ("dag", "jobmaterialize")
# Jobs that are spelt out would write over the first cluster's files, or start sooner than the file says
_LOST_IF_SPELT = re.compile(
    r"(?i)\$\(cluster|\b(hold|deferral_?time|(materialize_)?max_idle|max_materialize)[ \t]*="
)


class Origin(NamedTuple):
    """The folder, on an access point, in which a job's files are."""

    access_point: Machine
    folder: str

    def holding(self, description: Description) -> Description:
        """The description, as if it had been submitted in this folder."""
        hardware = self.access_point.hardware
        return description._replace(directory=self.folder, platform=hardware and Platform(hardware["arch"]))


def origin_of(job: Job) -> Origin | None:
    """None for a job whose files are in the spool. Where its submit folder was not kept, its own serves."""
    machine, folder = job.cluster.access_point, job.cluster.directory or JobAd(job).text("Iwd")
    return Origin(machine, folder) if machine and machine.is_access_point and folder else None


def is_only_whole(cluster: Cluster) -> bool:
    """A grid job's ad cannot be written back as a file, so its cluster's own has to serve."""
    return bool(cluster.source) and cluster.universe == Universe.GRID and cluster.size > 1


def text_for(job: Job) -> str:
    """The file as it was written, where that says no more and no less than this job."""
    cluster = job.cluster
    unchanged = cluster.size == 1 and not job.attributes
    if cluster.source and unchanged and not (cluster.access_point_id or cluster.spooled):
        return cluster.source
    if is_only_whole(cluster):
        raise BadInput(f"Job {job.label} is a grid job, so only its whole submission's file can be given.")
    if cluster.source and cluster.universe == Universe.GRID:
        return cluster.source
    return "\n".join([*_lines(job, uploads.top_of_copy(job.submission)), "queue", ""])


def text_for_cluster(cluster: Cluster) -> str:
    """Its file; or its jobs one by one, where only condor_submit could read its queue statement."""
    may_spell = cluster.directory and cluster.universe != Universe.GRID and cluster.size <= MOST_FAILED
    if not may_spell or _LOST_IF_SPELT.search(cluster.source):
        return cluster.source
    try:
        parse(cluster.source)
    except BadInput as error:
        if error.cause.startswith("queue "):
            jobs = Job.objects.filter(in_cluster(cluster.id)).select_related("cluster").order_by("id")
            return text_for_all(list(jobs))
    return cluster.source


def text_for_all(jobs: Sequence[Job]) -> str:
    """What the jobs share comes first, to be changed in one place. Then each has its own lines."""
    top = uploads.top_of_copy(jobs[0].submission)
    settings = [dict(line.split(" = ", 1) for line in _lines(job, top)) for job in jobs]
    names = list(dict.fromkeys(name for each in settings for name in each))
    differing = [name for name in names if len({each.get(name) for each in settings}) > 1]
    lines = [f"{name} = {settings[0][name]}" for name in names if name not in differing]
    for job, own in zip(jobs, settings, strict=True):
        lines += ["", f"# Was job {job.label}"]
        lines += [f"{name} = {own.get(name, 'undefined' * name.startswith('+'))}" for name in differing]
        lines.append("queue")
    return "\n".join([*lines, ""])


def failed_in(submission_id: int) -> list[Job]:
    jobs = Job.objects.filter(submission=submission_id, failed=True).select_related("cluster")
    failed = list(jobs.order_by("id")[: MOST_FAILED + 1])
    if not failed:
        raise NotFound("No job of this submission has failed, or those that did have left the history.")
    if len(failed) > MOST_FAILED:
        raise BadInput(f"More than {MOST_FAILED:,} of its jobs failed. Use Submit again, for the whole file.")
    if any(each.cluster.universe == Universe.GRID for each in failed):
        raise BadInput("These are grid jobs. Use Submit again, for the whole file.")
    return failed


def _lines(job: Job, top: str) -> list[str]:
    stored = overlaid(job.cluster.ad, job.attributes)
    if job.cluster.spooled:
        stored = overlaid(stored, _as_uploaded(JobAd(job), top))
    ad = lowered(stored)
    lines = _process(ad)
    if job.cluster.universe == Universe.LOCAL:
        lines.append("universe = local")
    if job.cluster.access_point_id and ad.get("transferexecutable") == "false":
        lines.append("transfer_executable = false")
    if job.cluster.logged and "dagnodename" not in ad and (log := JobAd(job).text("UserLog")):
        lines.append(f"log = {expanded_text(log)}")
    usual = _made_by(lines)
    for name, command in _STRINGS.items():
        if ad.get(name) != usual.get(name) and isinstance(text := classads.attribute(name, ad), str):
            lines.append(f"{command} = {expanded_text(text)}")
    lines += [
        f"{command} = {_written(ad[name])}"
        for name, command in _EXPRESSIONS.items()
        if ad.get(name, "undefined") not in ("undefined", usual.get(name))
    ]
    if job.priority:
        lines.append(f"priority = {job.priority}")
    usual = _made_by(lines)
    lines += [
        f"+{name} = {_written(text)}"
        for name, text in stored.items()
        if text not in ("undefined", usual.get(key := name.lower()))
        and not (key in _LEFT_BEHIND or key.startswith(_FAMILIES))
    ]
    given = clauses(usual.get("requirements", "true"))
    own = [
        c
        for c in clauses(ad.get("requirements", "true"))
        if c not in given and "MY.FileSystemDomain" not in c
    ]
    if own:
        lines.append(f"requirements = {_written(' && '.join(f'({c})' if len(own) > 1 else c for c in own))}")
    if isinstance(erased := classads.attribute(environments.ERASED, ad), str):
        lines.append(f"getenv = {expanded_text(erased)}")  # only condor_submit can copy them again
    return lines


def _as_uploaded(ad: JobAd, top: str) -> Ad:
    """A spooled job's files, by the names that they have in a copy of its upload."""

    def uploaded(name: str) -> str:
        path = posixpath.join(ad.text("Iwd") or "", name.strip())
        return uploads.name_in_copy(path, top) + "/" * path.endswith("/")

    renamed = {"Iwd": "undefined", "ShouldTransferFiles": '"YES"'}
    if names := [*filter(None, map(str.strip, (ad.text("TransferInput") or "").split(",")))]:
        keeps_paths = ad.value("PreserveRelativePaths") is True  # so an absolute one must stay so
        renamed["TransferInput"] = quote(
            ",".join("/" * (keeps_paths and name[0] == "/") + uploaded(name) for name in names)
        )
    for name, switch in (("Cmd", "TransferExecutable"), ("In", "TransferIn")):
        if (path := ad.text(name)) and path != os.devnull and ad.value(switch) is not False:
            renamed[name] = quote(uploaded(path))
    return renamed


def _process(ad: Ad) -> list[str]:
    program, *words = words_of(ad)
    lines = [f"executable = {expanded_text(program)}"]
    if words:
        lines.append(f"arguments = {expanded_text(quoted_arguments(words))}")
    old, new = (
        value if isinstance(value := classads.attribute(name, ad), str) else None
        for name in ("Env", "Environment")
    )
    if variables := job_environment(old, new):
        lines.append(f"environment = {expanded_text(quoted_environment(variables))}")
    return lines


def _written(expression: str) -> str:
    return expanded_text(to_old(expression))


def _made_by(lines: list[str]) -> Ad:
    """What these lines give by themselves, which need not be said again."""
    try:
        return lowered(expand(parse("\n".join([*lines, "queue"])), Context(0, "", 0)).cluster_ad)
    except BadInput:  # the page's preview will show the fault at its line
        return {}
