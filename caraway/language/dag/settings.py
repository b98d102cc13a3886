"""Reads a DAG's CONFIG file."""

from __future__ import annotations

from collections.abc import Callable

from caraway.language.dag.lines import refuse_invisible
from caraway.language.dag.workflow import Location
from caraway.language.prose import excerpt
from caraway.language.text_files import split_lines

_OPTIONS = {
    "DAGMAN_MAX_JOBS_SUBMITTED": "max_jobs",
    "DAGMAN_MAX_JOBS_IDLE": "max_idle",
    "DAGMAN_MAX_PRE_SCRIPTS": "max_pre",
    "DAGMAN_MAX_POST_SCRIPTS": "max_post",
    "DAGMAN_ALWAYS_RUN_POST": "always_run_post",
}
# The knobs that change which nodes run or what they are given, each with the values that match Caraway.
_SUPPORTED_VALUES = {
    "DAGMAN_AUTO_RESCUE": ("1",),
    "DAGMAN_DEFAULT_APPEND_VARS": ("0",),
    "DAGMAN_GENERATE_SUBDAG_SUBMITS": ("1",),
    "DAGMAN_INHERIT_ATTRS": (),
    "DAGMAN_INSERT_SUB_FILE": (),
    "DAGMAN_MANAGER_JOB_APPEND_GETENV": ("0",),
    "DAGMAN_MAX_JOB_HOLDS": ("0", "100"),
    "DAGMAN_MUNGE_NODE_NAMES": ("1",),
    "DAGMAN_NODE_JOB_FAILURE_TOLERANCE": ("0",),
    "DAGMAN_PROHIBIT_MULTI_JOBS": ("0",),
    "DAGMAN_PUT_FAILED_JOBS_ON_HOLD": ("0",),
    "DAGMAN_REMOVE_JOB_LIST_ON_FAILURE": ("1",),
    "DAGMAN_REMOVE_NODE_JOBS": ("1",),
    "DAGMAN_RESET_RETRIES_UPON_RESCUE": ("1",),
}


def _as_number(value: str) -> str:
    return {"TRUE": "1", "FALSE": "0"}.get(value.upper(), value)


def changes_results(name: str, value: str) -> bool:
    """Whether HTCondor would run a DAG differently from Caraway with this knob, named in upper case."""
    return name in _SUPPORTED_VALUES and _as_number(value) not in ("", *_SUPPORTED_VALUES[name])


def read_settings(text: str, file: str, warn: Callable[[Location, str], None]) -> dict[str, int]:
    """The file's settings, keyed by the field of `Options` that each sets."""
    settings = {}
    for number, line in enumerate(split_lines(text, file), 1):
        name, _, value = (part.strip().upper() for part in line.partition("="))
        if not name or name.startswith("#"):
            continue
        location = Location(file, number)
        value = _as_number(value)
        if changes_results(name, value):
            raise location.error(
                f"{name} is not supported, and the DAG could give another result without it."
            )
        refuse_invisible(f"{name} = {value}", location)
        if name not in _OPTIONS:
            warn(location, f"{excerpt(name)} is not supported, and has no effect.")
        elif value.isascii() and value.isdigit() and len(value) < 10:
            settings[_OPTIONS[name]] = int(value)
        else:
            raise location.error(f"{name} must be a whole number, true or false.")
    return settings
