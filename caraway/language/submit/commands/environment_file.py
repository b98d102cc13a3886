"""`environment_file`: the packages that a job's machine is to install for it."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from caraway.errors import BadInput
from caraway.language.environment_kinds import is_conda_file
from caraway.language.submit import paths
from caraway.language.submit.job import Job
from caraway.language.text_files import OPENER
from caraway.language.values import Ad, quote

_FIXED_PYTHON = re.compile(r"/.*/python[\d.]*")


def attributes(job: Job) -> Ad:
    name = paths.environment_file(job)
    if not name:
        return {}
    if cause := refusal(job, name):
        raise job.error("environment_file", cause)
    if _FIXED_PYTHON.fullmatch(program := job.command("executable")):
        job.warn("executable", f"{program} lacks the packages of {name}. Write: executable = python")
    ad = {"EnvironmentFile": quote(name)}
    if inputs := paths.environment_inputs(job):
        ad["EnvironmentInputs"] = quote(",".join(inputs))
    return ad


def refusal(job: Job, name: str) -> str:
    if paths.in_grid_universe(job):
        return "only this pool's machines build environments"
    if paths.image(job):
        return "a job has either an image or an environment. Install the packages in the image"
    if "://" in name:
        return "it must be a file, and not a URL"
    if name.endswith((".toml", ".lock", "Pipfile", ".py", ".cfg", "/")):
        return (
            "it must be a requirements.txt or an environment.yml. "
            "For a project, `uv export --no-emit-project -o requirements.txt` writes one"
        )
    return ""


def machine_clauses(job: Job) -> list[str]:
    """What the job's Requirements ask of a machine."""
    name = paths.environment_file(job)
    if not name:
        return []
    return ["(TARGET.HasMicromamba)" if is_conda_file(name) else "(TARGET.HasUv)"]


def read_locally(job: Job) -> None:
    """Refuse a file that no machine could read, and note in the description which others go with it."""
    name = paths.environment_file(job)
    description = job.description
    known = description.environment_inputs
    if not name or known is None or refusal(job, name):
        return
    folder = paths.working_directory(job) or "/"
    path = paths.joined(folder, name)
    if paths.is_known(path) and path not in known:
        known[path] = named_by(job, path, folder)
    program = paths.joined(description.directory, job.command("executable"))
    if program not in description.sizes and os.path.isfile(program):
        # Having a size marks it as the submitter's own file, and not a program of the environment
        description.sizes[program] = -(-os.path.getsize(program) // 1024)
        if python := _fixed_python_of(program):
            cause = f"{python} lacks the packages of {name}. Begin {program} with: #!/usr/bin/env python"
            description.warnings.append(cause)


def _fixed_python_of(script: str) -> str:
    """The path of the Python that a script's first line names, if it names one."""
    with suppress(OSError), open(script, "rb", opener=OPENER.get()) as file:
        first = re.match(r"#!\s*(\S+)", file.readline(256).decode(errors="replace"))
        if first and _FIXED_PYTHON.fullmatch(first[1]):
            return first[1]
    return ""


def named_by(job: Job, path: str, folder: str, root: str = "/") -> list[str]:
    """The files that go with the one at `path`, from the job's folder. None is sought outside `root`."""
    # Imported here, since they would slow the start of every command
    from caraway.language import environment_files
    from caraway.language.requirements_files import archives_in

    try:
        named = environment_files.read(path, folder, None, root).pip.named
    except BadInput as error:
        raise job.error("environment_file", str(error)) from None
    sent = []
    for each in named:
        holds_job = os.path.commonpath([each, folder]) == each  # as with `--find-links .`
        sent += [f"{each}/{name}" for name in archives_in(each)] if holds_job else [each]
    relative = [os.path.relpath(each, folder) for each in sent]
    if awkward := next((each for each in relative if "," in each), None):
        raise job.error("environment_file", f"rename {awkward}, since an input's name cannot hold a comma")
    return relative
