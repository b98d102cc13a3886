"""The submit file that starts an app, given what its user chose."""

from __future__ import annotations

import re
from urllib import parse

import msgspec

from caraway.errors import BadInput
from caraway.language.apps import machine_attribute
from caraway.language.interactive import TIME_LIMIT
from caraway.language.submit import literal_text
from caraway.language.values import literal, quote
from scheduler.execution.apps import NAME, WORK
from scheduler.models import App

HOME = "home"
NEW = "new"
LATEST = "latest"
MAX_PACKAGES_LENGTH = 20_000

_PLAIN = " !#$&'()*+,/:;<=>?@[]^`{|}"
_DEPENDENCIES = re.compile(r"^dependencies:[ \t]*(?:#.*)?\n(?:[ \t]*(?:#.*)?\n)*([ \t]*)-", re.MULTILINE)


class Choices(msgspec.Struct, kw_only=True, frozen=True):
    """What a user chooses for an app. AppJob stores them, so a new field needs a default."""

    cpus: int
    memory: str
    gpus: int = 0
    hours: float | None = None  # None: the pool's default
    image: str = ""
    packages: str = ""  # the text of a requirements.txt or an environment.yml
    folder: str = LATEST  # HOME, NEW, LATEST, or the id of a job whose files it starts from


def environment_file(app: App, packages: str) -> tuple[str, str]:
    """The name and the text of the environment file. The app's own package is added, if it is not listed."""
    text = packages.removeprefix("\ufeff").replace("\r\n", "\n").strip("\n") + "\n"
    is_conda = re.search(r"(?m)^dependencies:", text) is not None
    is_listed = re.search(rf"(?im)^[\s\"'-]*(\S+::)?{re.escape(app.package)}(?![\w.-])", text)
    if not app.package or is_listed:
        return "environment.yml" if is_conda else "requirements.txt", text
    if not is_conda:
        return "requirements.txt", f"{text}{app.package}\n"
    first = _DEPENDENCIES.search(text)
    if not first:
        raise BadInput(f"Add {app.package} to the environment's dependencies.")
    return "environment.yml", f"{text[: first.end()]} {app.package}\n{first[1]}-{text[first.end() :]}"


def submit_text(app: App, choices: Choices, home_domains: list[str], has_files: bool) -> str:
    """With `home_domains`, it runs in its owner's home on one of those file systems."""
    if choices.image and choices.packages:
        raise BadInput("Choose a container image or packages, and not both.")
    if re.fullmatch(r"[0-9]{1,2}(\.[0-9]*)?", choices.memory.strip()):  # which would mean megabytes
        raise BadInput(f"Give the memory a unit, such as {choices.memory.strip()} GB.")
    commands = {
        "executable": app.program or "/bin/sh",
        "transfer_executable": "false",
        "output": f"{app.name}.log",
        "error": f"{app.name}.log",
        "should_transfer_files": "YES",
        "request_cpus": str(choices.cpus),
        "request_memory": choices.memory,
        "request_gpus": str(choices.gpus or ""),
        "container_image": choices.image,
        "environment_file": environment_file(app, choices.packages)[0] if choices.packages else "",
        "requirements": " && ".join(_clauses(app, choices, home_domains)),
        "transfer_input_files": f"{WORK}/" if has_files else "",
    }
    commands |= {"transfer_output_files": '""'} if home_domains else {"transfer_output_folders": "true"}
    attributes = {
        "InteractiveJob": True,
        TIME_LIMIT: None if choices.hours is None else max(round(choices.hours * 3600), 1),
        NAME: app.name,
        "AppProgram": app.program,
        "AppListens": app.listens,
        "AppStripsBasePath": app.strips_base_path,
        "AppSecretHeader": app.secret_header,
        "AppRunsInHome": bool(home_domains),
        "AppCommand": parse.quote(
            app.command, safe=_PLAIN
        ),  # a submit file's string cannot hold a line break
    }
    commands |= {f"+{name}": literal(value) for name, value in attributes.items() if value}
    lines = [f"{name} = {literal_text(value)}" for name, value in commands.items() if value]
    return "\n".join([*lines, "queue", ""])


def _clauses(app: App, choices: Choices, home_domains: list[str]) -> list[str]:
    clauses = []
    brings_program = choices.image or (choices.packages and app.package)
    if app.program and not brings_program:
        clauses.append(f"TARGET.{machine_attribute(app.name)}")
    if home_domains:
        clauses.append(f"member(TARGET.FileSystemDomain, {{{', '.join(map(quote, home_domains))}}})")
    return clauses
