"""The commands that name a job's credentials: files that go with it and are not among its inputs."""

from __future__ import annotations

import os
import stat

from caraway.errors import BadInput
from caraway.language.credential_names import (
    CREDENTIALS,
    KEY_ID,
    MAX_BYTES,
    PROXY,
    S3_KEYS,
    SECRET_KEY,
    TOKEN,
)
from caraway.language.submit import paths
from caraway.language.submit.commands.table import SPELLINGS
from caraway.language.submit.description import Description, Setting
from caraway.language.submit.job import Job
from caraway.language.submit.local import LocalSide
from caraway.language.submit.macros import literal_text
from caraway.language.text_files import OPENER
from caraway.language.values import Ad, quote

_SWITCHES = {PROXY: "use_x509userproxy", TOKEN: "use_scitokens"}
_USUAL = "_usual_"  # begins the name of a macro that holds where the submitter keeps a credential


def note_usual_paths(description: Description, local: LocalSide) -> None:
    """Add where the submitter keeps a proxy or a token, if the description asks for it by no path."""
    usual = {
        PROXY: local.environment.get("X509_USER_PROXY") or f"/tmp/x509up_u{os.geteuid()}",
        TOKEN: local.environment.get("BEARER_TOKEN_FILE"),
    }
    given = {
        SPELLINGS.get(name.lower())
        for statement in description.statements
        for name in (*statement.variables, *(setting.name for setting in statement.settings))
    }
    for command, path in usual.items():
        if path and _SWITCHES[command] in given:
            value = literal_text(paths.joined(local.directory, path))
            description.statements[0].settings.append(Setting(_USUAL + command, value))


def _path_as_given(job: Job, command: str) -> str:
    path = job.command(command)
    switch = _SWITCHES.get(command, "")
    if not job.command(switch):
        return path
    is_optional = job.command(switch).lower() == "auto"
    if not is_optional and not job.flag(switch, False):
        return path if command == PROXY else ""  # as in HTCondor, only a token can be switched off
    path = path or job.macro(_USUAL + command)
    if not (path or is_optional):
        raise job.error(switch, f"name the file with {command}")
    return path


def files(job: Job) -> dict[str, str]:
    """The path of each of the job's credentials, by its command. That of an uploaded one is its name."""
    given = {command: path for command in CREDENTIALS if (path := _path_as_given(job, command))}
    if given and paths.in_grid_universe(job):
        command = next(iter(given))
        raise job.error_at(job.given.get(command, command), f"{command} is not supported for grid jobs.")
    if not given or job.description.directory is None:
        return given
    return {command: paths.joined(paths.working_directory(job), path) for command, path in given.items()}


def attributes(job: Job) -> Ad:
    found = files(job)
    if not found.keys().isdisjoint(S3_KEYS) and not found.keys() >= {KEY_ID, SECRET_KEY}:
        raise BadInput(f"Give both {KEY_ID} and {SECRET_KEY}, or neither for a public bucket.")
    return {CREDENTIALS[command]: quote(path) for command, path in found.items()}


def check_files(job: Job) -> None:
    """Refuse a credential that the submitter cannot read. A key may be typed in its path's place."""
    for command, path in files(job).items():
        if problem := _problem_with(path) if paths.is_known(path) else "":
            shown = f"the file that {command} names" if command in S3_KEYS else f"the {command} {path}"
            raise job.error_at(job.given.get(command, command), f"Cannot use {shown}: {problem}.")


def _problem_with(path: str) -> str:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            return "it is not a file"
        open(path, "rb", opener=OPENER.get()).close()
    except OSError as error:
        return str(error.strerror)
    if found.st_size > MAX_BYTES:
        return f"it is over {MAX_BYTES:,} bytes"
    return "" if found.st_size else "it is empty"
