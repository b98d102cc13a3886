"""Writing submit files from jobs' ads, so that the jobs can be changed and submitted again."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.arguments import job_environment, quoted_environment
from caraway.language.clauses import clauses
from caraway.language.credential_names import CREDENTIALS
from caraway.language.old_strings import to_old
from caraway.language.submit import Context, Description, expand, parse
from caraway.language.submit.file_lists import parse_plugins
from caraway.language.submit.macros import expanded_text
from caraway.language.submit.platforms import Platform
from caraway.language.urls import is_url
from caraway.language.values import Ad, lowered, quote
from scheduler.jobs.ads import LEFT_BY_RUNS, JobAd, overlaid
from scheduler.models import Cluster, Job, Machine
from scheduler.models.jobs import in_cluster, job_key
from scheduler.models.submissions import Universe
from scheduler.submit import environments, uploads
from scheduler.submit.previews import words_of
from scheduler.submit.shell_command import quoted_arguments

MAX_JOBS = 1000  # that one file lists one by one
_STRING_COMMANDS = {
    "iwd": "initialdir",
    "in": "input",
    "out": "output",
    "err": "error",
    "transferinput": "transfer_input_files",
    "transferoutput": "transfer_output_files",
    "shouldtransferfiles": "should_transfer_files",
    "outputdestination": "output_destination",
    "transferplugins": "transfer_plugins",
    "scitokensfile": "scitokens_file",
    "environmentfile": "environment_file",
}
_EXPRESSION_COMMANDS = {
    "requestcpus": "request_cpus",
    "requestmemory": "request_memory",
    "requestdisk": "request_disk",
    "requestgpus": "request_gpus",
    "rank": "rank",
}
_NOT_COPIED = (
    # Written as commands
    "cmd", "args", "arguments", "env", "envdelim", "environment", "requirements", "transferexecutable",
    # True of that submission alone
    "owner", "user", "jobbatchname", "jobuniverse", "filesystemdomain", "userlog", "deferraltime",
    "leavejobinqueue", "executablesize", "imagesize", "diskusage", "transferinputsizemb", "totalsubmitprocs",
    "jobsubmitmethod", "jobsubmitfile", "inputfromclient", "erasedvariables", "undeliveredrun",
    "jobbatchid", "submiteventnotes", "stageoutfinish",
    # Left by its runs
    *map(str.lower, LEFT_BY_RUNS),
)  # fmt: skip
_PREFIXES_NOT_COPIED = ("dag", "jobmaterialize")
# A file with these cannot be replaced by a list of its jobs: they would overwrite the first cluster's
# files, or start sooner than the file says
_NEEDS_OWN_FILE = re.compile(
    r"(?i)\$\(cluster|\b(hold|deferral_?time|(materialize_)?max_idle|max_materialize)[ \t]*="
)
_SETS_INITIAL_DIR = re.compile(r"(?im)^[ \t]*(initial_?dir|iwd)\b")
_WAS_JOB = re.compile(r"(?m)^# Was job ([0-9]{1,9})\.([0-9]{1,7})\s*$")
_QUEUES = re.compile(r"(?im)^[ \t]*queue\b(?![ \t]+0\b)")


class Origin(NamedTuple):
    """The folder, on an access point, in which a job's files are."""

    access_point: Machine
    folder: str

    def apply(self, description: Description) -> Description:
        """The description, as if it had been submitted in this folder."""
        hardware = self.access_point.hardware
        return description._replace(directory=self.folder, platform=hardware and Platform(hardware["arch"]))


class Copy(NamedTuple):
    """A submit file that makes earlier jobs again."""

    text: str
    origin: Origin | None
    is_whole: bool = False
    """It was asked of one job, and makes that job's whole cluster."""


def copy_of(job: Job, whole: bool) -> Copy:
    """A file for the job or, if that is asked for or is all that can be given, for its cluster."""
    cluster = job.cluster
    if not (cluster.source and (whole or needs_cluster_file(cluster))):
        return Copy(text_for_job(job), origin_of(job))
    text = text_for_cluster(cluster)
    # If the submit folder was not kept, the job's Iwd stands in for it, unless the file sets that itself
    knows_folder = cluster.directory or not _SETS_INITIAL_DIR.search(text)
    return Copy(text, origin_of(job) if knows_folder else None, is_whole=True)


def copy_of_jobs(jobs: Sequence[Job]) -> Copy:
    return Copy(text_for_jobs(jobs), origin_of(jobs[0]))


def origin_of(job: Job) -> Origin | None:
    """The folder that the job was submitted from, or else its Iwd. None if its files are in the spool."""
    machine = job.cluster.access_point
    folder = job.cluster.directory or JobAd(job).text("Iwd")
    return Origin(machine, folder) if machine and machine.is_access_point and folder else None


def needs_cluster_file(cluster: Cluster) -> bool:
    """Whether only the cluster's file can be offered: a grid job's ad cannot be written as a file."""
    return bool(cluster.source) and cluster.universe == Universe.GRID and cluster.size > 1


def text_for_job(job: Job) -> str:
    """A submit file for this one job: the original if that makes exactly this job, or else a new one."""
    cluster = job.cluster
    if cluster.universe == Universe.SCHEDULER:
        raise BadInput(
            f"Job {job.label} stands for a DAG, and no submit file makes it. Submit the DAG again."
        )
    unchanged = cluster.size == 1 and not job.attributes
    if cluster.source and unchanged and not (cluster.access_point_id or cluster.spooled):
        return cluster.source
    if needs_cluster_file(cluster):
        raise BadInput(f"Job {job.label} is a grid job, so only its whole submission's file can be given.")
    if cluster.source and cluster.universe == Universe.GRID:
        return cluster.source
    return "\n".join([*_lines(job, uploads.top_of_copy(job.submission)), "queue", ""])


def text_for_cluster(cluster: Cluster) -> str:
    """The cluster's file or, if only condor_submit can tell how its jobs differ, those jobs one by one."""
    may_list_jobs = cluster.directory and cluster.universe != Universe.GRID and cluster.size <= MAX_JOBS
    source = _environment_inputs_line(cluster) + cluster.source
    if not may_list_jobs or _NEEDS_OWN_FILE.search(cluster.source):
        return source
    jobs = Job.objects.filter(in_cluster(cluster.id)).select_related("cluster").order_by("id")
    if cluster.access_point_id and jobs.filter(attributes__has_key="EnvironmentInputs").exists():
        return text_for_jobs(list(jobs))
    try:
        parse(cluster.source)
    except BadInput as error:
        if error.cause.startswith("queue "):
            return text_for_jobs(list(jobs))
    return source


def _environment_inputs_line(cluster: Cluster) -> str:
    """What condor_submit found that the environment file names, since the server cannot read that file."""
    names = cluster.lowered_ad.get("environmentinputs")
    if not (names and cluster.access_point_id) or "+EnvironmentInputs" in cluster.source:
        return ""
    return f"+EnvironmentInputs = {_written(names)}\n"


def text_for_jobs(jobs: Sequence[Job]) -> str:
    """One submit file for these jobs. The lines that they share come first, to be changed in one place."""
    top = uploads.top_of_copy(jobs[0].submission)
    settings = [dict(line.split(" = ", 1) for line in _lines(job, top)) for job in jobs]
    names = list(dict.fromkeys(name for each in settings for name in each))
    differing = [name for name in names if len({each.get(name) for each in settings}) > 1]
    lines = [f"{name} = {settings[0][name]}" for name in names if name not in differing]
    for job, own in zip(jobs, settings, strict=True):
        lines += ["", f"# Was job {job.label}"]
        for name in differing:
            unset = "undefined" if name.startswith("+") else ""
            lines.append(f"{name} = {own.get(name, unset)}")
        lines.append("queue")
    return "\n".join([*lines, ""])


def jobs_listed_in(text: str) -> list[int]:
    """The keys of the jobs that a file from `text_for_jobs` still queues, after a user has changed it."""
    parts = _WAS_JOB.split(text, maxsplit=MAX_JOBS)
    sections = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
    return [job_key(int(cluster), int(proc)) for cluster, proc, lines in sections if _QUEUES.search(lines)]


def _lines(job: Job, top: str) -> list[str]:
    """The commands that would give a new job this one's ad. Whatever comes by default is left out."""
    stored = overlaid(job.cluster.ad, job.attributes)
    if job.cluster.spooled:
        stored = overlaid(stored, _as_uploaded(JobAd(job), top))
    elif folder := JobAd(job).text("DAGNodeDirectory"):
        stored = overlaid(stored, _from_top_of_dag(JobAd(job), folder))
    if not job.cluster.access_point_id:  # the server finds them again in the upload
        stored = overlaid(stored, {"EnvironmentInputs": "undefined"})
    ad = lowered(stored)
    lines = [*_program_lines(ad), *_image_lines(ad)]
    if job.cluster.universe == Universe.LOCAL:
        lines.append("universe = local")
    if job.cluster.access_point_id and ad.get("transferexecutable") == "false":
        lines.append("transfer_executable = false")
    if job.cluster.logged and "dagnodename" not in ad and (log := JobAd(job).text("UserLog")):
        lines.append(f"log = {expanded_text(log)}")
    lines += _command_lines(ad, _ad_from(lines))
    if job.priority:
        lines.append(f"priority = {job.priority}")
    implied = _ad_from(lines)
    lines += _custom_attribute_lines(stored, implied)
    if requirements := _own_requirements(ad, implied):
        lines.append(f"requirements = {_written(requirements)}")
    erased = _string(environments.ERASED, ad)
    if erased is not None:
        lines.append(f"getenv = {expanded_text(erased)}")  # only condor_submit can copy them again
    return lines


def _command_lines(ad: Ad, implied: Ad) -> list[str]:
    """A line for each attribute that has a submit command of its own, and is not as `implied` has it."""
    lines = []
    for name, command in _STRING_COMMANDS.items():
        text = _string(name, ad) if ad.get(name) != implied.get(name) else None
        if text is not None:
            lines.append(f"{command} = {expanded_text(text)}")
    for name, command in _EXPRESSION_COMMANDS.items():
        if ad.get(name, "undefined") not in ("undefined", implied.get(name)):
            lines.append(f"{command} = {_written(ad[name])}")
    return lines


def _custom_attribute_lines(stored: Ad, implied: Ad) -> list[str]:
    lines = []
    for name, text in stored.items():
        key = name.lower()
        is_copied = key not in _NOT_COPIED and not key.startswith(_PREFIXES_NOT_COPIED)
        if is_copied and text not in ("undefined", implied.get(key)):
            lines.append(f"+{name} = {_written(text)}")
    return lines


def _own_requirements(ad: Ad, implied: Ad) -> str:
    """The job's Requirements without the clauses that submitting adds."""
    added = clauses(implied.get("requirements", "true"))
    own = [
        clause
        for clause in clauses(ad.get("requirements", "true"))
        if clause not in added and "MY.FileSystemDomain" not in clause
    ]
    if len(own) == 1:
        return own[0]
    return " && ".join(f"({clause})" for clause in own)


def _string(name: str, ad: Ad) -> str | None:
    value = classads.attribute(name, ad)
    return value if isinstance(value, str) else None


def _as_uploaded(ad: JobAd, top: str) -> Ad:
    """A spooled job's files, by the names that they have in a copy of its upload."""

    def uploaded(name: str) -> str:
        if is_url(name):
            return name
        path = posixpath.join(ad.text("Iwd") or "", name.strip())
        return uploads.name_in_copy(path, top) + ("/" if path.endswith("/") else "")

    renamed = {"Iwd": "undefined", "ShouldTransferFiles": '"YES"'}
    keeps_paths = ad.value("PreserveRelativePaths") is True  # then an absolute path must stay absolute
    inputs = []
    for name in filter(None, map(str.strip, (ad.text("TransferInput") or "").split(","))):
        root = "/" if keeps_paths and name.startswith("/") else ""
        inputs.append(root + uploaded(name))
    if inputs:
        renamed["TransferInput"] = quote(",".join(inputs))
    renamed |= _environment_files(ad, uploaded) | _image_file(ad, uploaded)
    for name, switch in (("Cmd", "TransferExecutable"), ("In", "TransferIn")):
        path = ad.text(name)
        if path and path != os.devnull and ad.value(switch) is not False:
            renamed[name] = quote(uploaded(path))
    renamed |= _credentials_and_plugins(ad, uploaded)
    return renamed


def _from_top_of_dag(ad: JobAd, folder: str) -> Ad:
    """The files of an uploaded DAG's node, which names them from its own folder, by their whole names."""

    def whole(name: str) -> str:
        if is_url(name.strip()):
            return name
        path = posixpath.normpath(posixpath.join(folder, name.strip()))
        return path + "/" if name.rstrip().endswith("/") else path

    renamed = _environment_files(ad, whole) | _image_file(ad, whole) | _credentials_and_plugins(ad, whole)
    for name, switch in (("Cmd", "TransferExecutable"), ("In", "TransferIn")):
        if (path := ad.text(name)) and ad.value(switch) is not False:
            renamed[name] = quote(whole(path))
    if inputs := ad.text("TransferInput"):
        renamed["TransferInput"] = quote(",".join(whole(name) for name in inputs.split(",") if name.strip()))
    return renamed


def _image_file(ad: JobAd, rename: Callable[[str], str]) -> Ad:
    name = ad.text("ContainerImage")
    if not name or ad.value("TransferContainer") is False:
        return {}
    return {"ContainerImage": quote(rename(name))}


def _environment_files(ad: JobAd, rename: Callable[[str], str]) -> Ad:
    name = ad.text("EnvironmentFile")
    return {"EnvironmentFile": quote(rename(name))} if name else {}


def _credentials_and_plugins(ad: JobAd, rename: Callable[[str], str]) -> Ad:
    renamed = {name: quote(rename(path)) for name in CREDENTIALS.values() if (path := ad.text(name))}
    if plugins := parse_plugins(ad.text("TransferPlugins") or ""):
        listed = (f"{scheme} = {rename(path)}" for scheme, path in plugins.items())
        renamed["TransferPlugins"] = quote("; ".join(listed))
    return renamed


def _image_lines(ad: Ad) -> list[str]:
    """They come before any other is left out as implied, since an image changes what is."""
    lines = ["universe = docker"] if ad.get("wantdocker") == "true" else []
    for attribute, command in (("containerimage", "container_image"), ("dockerimage", "docker_image")):
        if name := _string(attribute, ad):
            lines.append(f"{command} = {expanded_text(name)}")
    if ad.get("transfercontainer") == "false":
        lines.append("transfer_container = false")
    return lines


def _program_lines(ad: Ad) -> list[str]:
    program, *words = words_of(ad)
    lines = [f"executable = {expanded_text(program)}"]
    if words:
        lines.append(f"arguments = {expanded_text(quoted_arguments(words))}")
    if variables := job_environment(_string("Env", ad), _string("Environment", ad)):
        lines.append(f"environment = {expanded_text(quoted_environment(variables))}")
    return lines


def _written(expression: str) -> str:
    return expanded_text(to_old(expression))


def _ad_from(lines: list[str]) -> Ad:
    """The ad that these lines give by themselves, with names in lower case."""
    try:
        return lowered(expand(parse("\n".join([*lines, "queue"])), Context(0, "", 0)).cluster_ad)
    except BadInput:  # the page's preview will show the fault at its line
        return {}
