"""A DAG's CONFIG file."""

from __future__ import annotations

from collections.abc import Callable

from scheduler.language.dag.workflow import Place
from scheduler.language.prose import excerpt
from scheduler.language.text_files import split_lines

_OPTIONS = {
    "DAGMAN_MAX_JOBS_SUBMITTED": "max_jobs",
    "DAGMAN_MAX_JOBS_IDLE": "max_idle",
    "DAGMAN_MAX_PRE_SCRIPTS": "max_pre",
    "DAGMAN_MAX_POST_SCRIPTS": "max_post",
    "DAGMAN_ALWAYS_RUN_POST": "always_run_post",
}


def read_settings(text: str, file: str, warn: Callable[[Place, str], None]) -> dict[str, int]:
    settings = {}
    for number, line in enumerate(split_lines(text, file), 1):
        name, _, value = (part.strip().upper() for part in line.partition("="))
        if not name or name.startswith("#"):
            continue
        place, value = Place(file, number), {"TRUE": "1", "FALSE": "0"}.get(value, value)
        if name not in _OPTIONS:
            warn(place, f"{excerpt(name)} is not supported, and has no effect.")
        elif value.isascii() and value.isdigit() and len(value) < 10:
            settings[_OPTIONS[name]] = int(value)
        else:
            raise place.fault(f"{name} must be a whole number, true or false.")
    return settings
