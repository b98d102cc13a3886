"""What condor_submit checks and measures before it sends a description to the server."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from caraway.language import urls
from caraway.language.submit import paths
from caraway.language.submit.commands import containers, credentials, environment_file, grid
from caraway.language.submit.description import Description
from caraway.language.submit.job import UNKNOWN_CLUSTER, Job, trial_context, walk
from caraway.language.text_files import OPENER


def _size_in_kib(path: str) -> int:
    """The size of a file or a whole folder, rounded up. A missing one counts as 0: it may exist later."""
    size = 0
    with suppress(OSError):
        found = os.stat(path)
        if not stat.S_ISDIR(found.st_mode):
            return -(-found.st_size // 1024)
        for folder, _, names in os.walk(path):
            size += sum(os.lstat(os.path.join(folder, name)).st_size for name in names)
    return -(-size // 1024)


def _check_executable(job: Job, path: str) -> None:
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            raise job.error("executable", f"{path} is {'a folder' if stat.S_ISDIR(mode) else 'not a file'}")
        with open(path, "rb", opener=OPENER.get()) as program:
            first_line = program.readline(4096)
    except FileNotFoundError:
        hint = ". If it is in the image, add: transfer_executable = false" if paths.image(job) else ""
        raise job.error("executable", f"the file {path} does not exist{hint}") from None
    except OSError as error:
        raise job.error("executable", f"cannot read {path}: {error.strerror}") from None
    if not first_line:
        raise job.error("executable", f"the file {path} is empty")
    if (
        first_line.startswith(b"#!")
        and first_line.endswith(b"\r\n")
        and not job.flag("allow_crlf_script", False)
    ):
        raise job.error(
            "executable",
            "its #! line ends in CRLF (Windows line ends), so Linux would not find the interpreter. "
            f"Convert it with: dos2unix {path}",
        )
    if first_line.startswith(b"\xef\xbb\xbf#!"):
        raise job.error("executable", "a byte-order mark hides its #! line. Save it as UTF-8 without one")


def _check_folders(job: Job) -> None:
    folder = paths.working_directory(job)
    if folder and paths.is_known(folder) and not os.path.isdir(folder):
        raise job.error("initialdir", f"no such directory: {folder}")
    if log := job.command("log"):
        path = paths.joined(folder, log)
        if paths.is_known(os.path.dirname(path)) and not os.path.isdir(os.path.dirname(path)):
            raise job.error("log", f"no such directory: {os.path.dirname(path)}")
        if os.path.isdir(path):
            raise job.error("log", f"{path} is a folder")


def check_local_files(description: Description) -> None:
    """Refuse what HTCondor's condor_submit refuses, and note in the description how large the inputs are."""
    sizes = description.sizes
    checked = set[str]()

    def measure(job: Job) -> None:
        program = paths.local_executable(job)
        is_local = job.command("executable") and not urls.is_url(program)
        if is_local and paths.is_known(program) and program not in checked:
            checked.add(program)
            if paths.transfers_executable(job):
                _check_executable(job, program)
            if size := _size_in_kib(program):
                sizes[program] = size
        for path in paths.inputs(job):
            if path in sizes:
                continue
            if size := _size_in_kib(path):
                sizes[path] = size

    for check in (
        _check_folders,
        environment_file.read_locally,
        containers.check_locally,
        measure,
        credentials.check_files,
        grid.read_private_files,
    ):
        for _ in walk(description, trial_context(), check):
            pass


def local_inputs(description: Description, cluster: int = UNKNOWN_CLUSTER) -> list[str]:
    """The absolute paths that `-spool` uploads, each once. A folder keeps its trailing slash."""

    def needed(job: Job) -> list[str]:
        program = [paths.executable(job)] if paths.transfers_executable(job) else []
        named = [*program, *paths.inputs(job), *credentials.files(job).values(), *containers.files(job)]
        return [path for path in named if not urls.is_url(path)]

    context = trial_context()._replace(cluster_id=cluster)
    return list(dict.fromkeys(path for found in walk(description, context, needed) for path in found))
