"""Whether the programs and inputs of jobs that are yet to be submitted are where the jobs will look.

The server sees only uploads. Any other file is unchecked until an agent has looked for it, as the user.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language.arguments import job_arguments, job_environment
from caraway.language.prose import counted, excerpt
from caraway.language.values import Ad
from caraway.protocol import DEFAULT_PATH, SCRATCH, Source
from caraway.protocol.reads import FindFiles
from scheduler import waits
from scheduler.files import agent_requests, credentials, reads
from scheduler.files.image_plan import image_of, image_source
from scheduler.files.plans import FilePlan
from scheduler.models import Cluster, Job, Machine
from scheduler.models.jobs import job_key
from scheduler.submit import programs

JOBS_CHECKED = 1000
_SOURCES_CHECKED = 20_000  # in all, since a thousand jobs may each name the same thousand inputs
_FILE_ATTRIBUTES = ("cmd", "in", "iwd", "transferinput", "environmentfile", "containerimage")
_FILES_ASKED = 2000  # of one machine
_MISSING_NAMED = 3


class _File(NamedTuple):
    """A file that a job needs on a machine."""

    role: str
    name: str
    paths: tuple[str, ...]
    """Any of these will do."""
    must_run: bool = False


class FileCheck:
    """`jobs` holds the own attributes of the cluster's first jobs, and `machine` is one that could run them.

    `statements` counts its queue statements, since the jobs of a later one may need other files.
    """

    def __init__(
        self,
        cluster: Cluster,
        jobs: Sequence[Ad],
        statements: int,
        uploaded: Collection[str],
        machine: Machine | None,
    ) -> None:
        self._cluster = cluster
        self._machine = machine
        self._uploaded = uploaded
        self._folders = {name[:at] for name in uploaded for at, char in enumerate(name) if char == "/"}
        self._sent: set[str] = set()
        self._knows_all_sent = True
        self._sources_seen = 0
        # Dictionaries stand for sets that keep their order
        self._missing: dict[str, None] = {}
        self._unknowable: dict[str, None] = {}
        self._wanted: dict[Machine | None, dict[_File, None]] = {}
        self.has_asked = False
        if "ec2amiid" not in cluster.lowered_ad:
            self._check_jobs(jobs, statements)

    @property
    def missing(self) -> list[str]:
        """Sentences about the files that are known to be missing."""
        sentences = list(self._missing)
        if len(sentences) > _MISSING_NAMED + 1:
            sentences[_MISSING_NAMED:] = [
                f"{counted(len(sentences) - _MISSING_NAMED, 'more file')} are missing."
            ]
        return sentences

    @property
    def unchecked(self) -> list[str]:
        names = (excerpt(file.name) for files in self._wanted.values() for file in files)
        return [*dict.fromkeys(names), *self._unknowable]

    @property
    def can_ask(self) -> bool:
        return not self.has_asked and any(self._wanted)

    @property
    def unused(self) -> list[str]:
        """The uploaded files that no job would be given."""
        if not self._knows_all_sent or "" in self._sent:
            return []
        folders = tuple(f"{name}/" for name in self._sent & self._folders)
        return [name for name in self._uploaded if name not in self._sent and not name.startswith(folders)]

    def ask_machines(self) -> waits.Steps[None]:
        """A machine that does not answer leaves its files unchecked."""
        self.has_asked = True
        for machine in filter(None, self._wanted):
            with suppress(agent_requests.MachineAway):
                yield from self._ask(machine)

    def _ask(self, machine: Machine) -> waits.Steps[None]:
        files = list(self._wanted[machine])[:_FILES_ASKED]
        request = FindFiles(
            paths=[path for file in files if not file.must_run for path in file.paths],
            programs=[path for file in files if file.must_run for path in file.paths],
        )
        found = yield from reads.listing(machine, self._cluster.owner, request)
        for file in () if found is None else files:
            del self._wanted[machine][file]
            if not any(path in (found or ()) for path in file.paths):
                self._missing[f"No {file.role} {excerpt(file.name)!r} was found on {machine.name}."] = None

    def _check_jobs(self, jobs: Sequence[Ad], statements: int) -> None:
        cluster = self._cluster
        there, home = (each.domain if each else "" for each in (self._machine, cluster.access_point))
        checked = 0
        while checked < len(jobs) and self._sources_seen < _SOURCES_CHECKED:
            key = job_key(cluster.id, checked)
            job = Job(id=key, cluster=cluster, owner=cluster.owner, attributes=jobs[checked])
            try:
                self._check_job(FilePlan(job, domains=(there, home)))
            except BadInput:  # $$() is expanded only once the job is matched
                self._skip("files whose names depend on the machine")
            checked += 1
        differ = any(name.lower() in _FILE_ATTRIBUTES for own in jobs for name in own)
        if checked < cluster.size and (differ or statements > 1):
            self._skip(f"the files of the jobs after the first {checked:,}")

    def _skip(self, what: str) -> None:
        self._unknowable[what] = None
        self._knows_all_sent = False

    def _check_job(self, plan: FilePlan) -> None:
        sources = plan.inputs()
        self._sources_seen += len(sources)
        for source in (*sources, *credentials.sources(plan)):
            self._check_source(source)
        if by_url := plan.url_transfer():
            sources += [Source(file.url, file.name) for file in by_url.inputs]
        if (environment := plan.environment()) and environment.path.startswith("/"):
            self._want(self._machine, _File("environment file", environment.path, (environment.path,)))
        if plan.directory:
            self._want(self._machine, _File("folder", plan.directory, (f"{plan.directory}/",)))
        if plan.input.startswith("/") or plan.directory:
            self._check_opened(plan, sources, "input", plan.input)
        arguments = job_arguments(plan.ad.text("Args"), plan.ad.text("Arguments"))
        started, is_all = programs.started_by([plan.executable, *arguments])
        if image := image_of(plan)[1]:
            self._check_image(plan, image)
            return
        for program in started:
            self._check_program(plan, sources, program)
            self._check_opened(plan, sources, "script", program.script)
        if not is_all:
            self._unknowable["what else the command runs"] = None

    def _check_image(self, plan: FilePlan, image: str) -> None:
        if source := image_source(plan):
            self._check_source(source)
        elif image.startswith("/"):
            self._want(self._machine, _File("image", image, (image, f"{image}/")))
        self._unknowable["what is in the image"] = None

    def _check_source(self, source: Source) -> None:
        """A file that is sent with the job."""
        role = "program" if source.program else "input"
        if self._cluster.access_point:
            self._want(self._cluster.access_point, _File(role, source.path, (source.path,)))
            return
        name = posixpath.normpath(f"/{source.path}").lstrip("/")
        self._sent.add(name)
        if name and name not in self._uploaded and name not in self._folders:
            sentence = f"The {role} {excerpt(source.path)!r} is not among the uploaded files"
            self._missing[f"{sentence}, so its job would be held."] = None

    def _check_program(self, plan: FilePlan, sources: list[Source], program: programs.Program) -> None:
        name = program.name
        if "/" in name:
            self._check_opened(plan, sources, "program", name)
        elif program.by_shell or not any(source.name == name for source in sources):
            if plan.environment():  # whose programs are known only once it is built
                self._unknowable[excerpt(name)] = None
                return
            environment = job_environment(plan.ad.text("Env"), plan.ad.text("Environment"))
            folders = environment.get("PATH", DEFAULT_PATH).split(":")
            if plan.directory and not program.by_shell:
                folders.append(plan.directory)
            if not all(folder.startswith("/") for folder in folders):
                self._unknowable[excerpt(name)] = None
                return
            paths = tuple(posixpath.join(folder, name) for folder in folders)
            self._want(self._machine, _File("program", name, paths, must_run=True))

    def _check_opened(self, plan: FilePlan, sources: list[Source], role: str, name: str) -> None:
        """A file that the job opens by a path, which may start from its working directory."""
        if name in ("", "/dev/null", "/bin/sh"):
            return
        path = posixpath.join(plan.directory or SCRATCH, name) if SCRATCH not in name else name
        if path.startswith("/"):
            self._want(self._machine, _File(role, name, (path,), must_run=role == "program"))
            return
        path = posixpath.normpath(path.removeprefix(f"{SCRATCH}/"))
        arriving = {source.name for source in sources}
        if path in arriving:
            return
        if "$$(" in path or "" in arriving or any(path.startswith(f"{folder}/") for folder in arriving):
            self._unknowable[excerpt(name)] = None
        elif path in self._uploaded or self._cluster.access_point:
            self._missing[f"The {role} {excerpt(name)!r} is not named in transfer_input_files."] = None
        else:
            self._missing[f"The {role} {excerpt(name)!r} is not among the uploaded files."] = None

    def _want(self, machine: Machine | None, file: _File) -> None:
        self._wanted.setdefault(machine, {})[file] = None
