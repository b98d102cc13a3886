"""Picks the submitter's variables that a description asks for, so that no others leave their machine."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from caraway.errors import BadInput
from caraway.language.prose import excerpt
from caraway.language.submit.commands.table import BOOLEANS
from caraway.language.submit.description import Description
from caraway.language.submit.job import Job, trial_context, walk
from caraway.language.submit.local import LocalSide
from caraway.language.submit.macro_syntax import references, source, template

_TOKEN_VARIABLES = ("CARAWAY_TOKEN", "CARAWAY_AGENT_TOKEN")
_SURROGATE = re.compile("[\ud800-\udfff]")


@lru_cache(maxsize=64)
def _patterns(value: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Patterns for the names that a `getenv` list includes, and for those that it excludes with `!`."""
    from fnmatch import translate

    words = re.findall(r"[^\s,;]+", value)
    included = [word for word in words if not word.startswith("!")] or ["*"]
    excluded = [word[1:] for word in words if word.startswith("!")] or [""]
    return (
        re.compile("|".join(map(translate, included)), re.IGNORECASE),
        re.compile("|".join(map(translate, excluded)), re.IGNORECASE),
    )


def inherited(job: Job) -> dict[str, str]:
    """The variables that `getenv` selects.

    A Caraway token is copied only if it is named, never by a wildcard, since operators can read a job's ad.
    The submitter's temporary folder is never copied: the job has its own, as in HTCondor.
    """
    value = job.command("getenv")
    if not value or not BOOLEANS.get(value.lower(), True):
        return {}
    if job.macros.environment is None:
        raise job.error(
            "getenv", "this copies the submitter's environment, so it works only with condor_submit"
        )
    if len(value) > 10_000:
        raise job.error("getenv", "the list is longer than 10,000 characters")
    included, excluded = _patterns("*" if value.lower() in BOOLEANS else value)
    withheld = [name for name in _TOKEN_VARIABLES if name not in value.upper()] + ["TMPDIR", "TMP", "TEMP"]
    return {
        name: text
        for name, text in job.macros.environment.items()
        if included.match(name) and not excluded.match(name) and "\n" not in text and name not in withheld
    }


def capture_environment(description: Description, local: LocalSide | None) -> Description:
    """The description, with just the variables that its `$ENV(...)` and `getenv` ask for."""
    texts = [
        text
        for statement in description.statements
        for text in (*(setting.value for setting in statement.settings), *(statement.rows or ()))
        if "$ENV(" in text
    ]
    found_references = (reference for text in texts for reference in references(template(text)))
    bodies = {source(reference.body) for reference in found_references if reference.function == "ENV"}
    names = {body.partition(":")[0] for body in bodies}
    computed = [name for name in names if "$" in name]
    with_whole_environment = description._replace(environment=local and dict(local.environment))

    def asked_for(job: Job) -> list[str]:
        return [*inherited(job), *map(job.macros.expand, computed)]

    if computed or _sets_getenv(description):
        for found in walk(with_whole_environment, trial_context(), asked_for):
            names.update(found)
    return description._replace(environment=local and _pick(names, local.environment))


def _sets_getenv(description: Description) -> bool:
    return any(
        name.lower() in ("getenv", "get_env")
        for statement in description.statements
        for name in (*statement.variables, *(setting.name for setting in statement.settings))
    )


def _pick(names: set[str], environment: Mapping[str, str]) -> dict[str, str]:
    chosen = {name: environment[name] for name in sorted(names) if name in environment}
    for name, text in chosen.items():
        if _SURROGATE.search(name + text):
            raise BadInput(f"The environment variable {excerpt(name)!r} is not UTF-8 text.")
    return chosen
