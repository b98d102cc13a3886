"""HTCondor's knobs that would change what a job does and that Caraway lacks. Setting one is refused."""

from __future__ import annotations

import re
from collections.abc import Mapping

from caraway.language.dag.settings import changes_results
from caraway.language.submit.commands.resources import RESOURCE_NAME
from scheduler.config.values import KnobError

_FEATURES = {
    r"\w+\.USER_JOB_WRAPPER": "set it for one daemon. Leave out the prefix",
    r"\w+_HOOK_PREPARE_JOB(_BEFORE_TRANSFER)?": "run a program before each job",
    r"SINGULARITY_JOB": "put a job in a container that it did not ask for",
    r"STARTER_JOB_ENVIRONMENT|JOB_INHERITS_STARTER_ENVIRONMENT": "add to each job's environment",
    r"JOB_TRANSFORM_NAMES|SUBMIT_ATTRS|SUBMIT_EXPRS": "change jobs as they are submitted",
    r"APPEND_REQ_VANILLA": "add requirements for one universe. Use APPEND_REQUIREMENTS",
    r"SYSTEM_ON_EXIT_(HOLD|REMOVE)": "apply an exit policy to every job",
    r"NO_JOB_NETWORKING": "cut jobs off from the network",
    r"OFFLINE_MACHINE_RESOURCE_\w+": "take devices offline. List the others in MACHINE_RESOURCE_<name>",
}
_PREFIX = r"(?:(?:STARTD|STARTER|SCHEDD)\.)?"


def refuse_unsupported(before: Mapping[str, str], after: Mapping[str, str]) -> None:
    """Raise KnobError for such a knob that is newly set. One stored earlier blocks no other change."""
    for name, text in after.items():
        if text == before.get(name) or not text.strip():
            continue
        if feature := _feature_of(name.upper(), text):
            raise KnobError(name, f"{name} would change jobs' results, and Caraway cannot {feature}.")
        _check_resource(name)


def _check_resource(knob: str) -> None:
    """Refuse a custom resource that no `request_NAME` command could ask for."""
    found = re.fullmatch("MACHINE_RESOURCE_(.*)", knob, re.IGNORECASE)
    if found and not RESOURCE_NAME.fullmatch(found[1]):
        rule = "A resource's name is a letter, and then up to 99 letters, digits and _."
        raise KnobError(knob, f"No job could ask for {knob}. {rule}")


def _feature_of(name: str, text: str) -> str | None:
    """What Caraway cannot do that this knob asks for, as the end of a sentence. None if it is harmless."""
    if changes_results(name, text):
        return "run DAGs in that way"
    if text.strip().lower() in ("false", "f", "no", "0"):  # any other value may be true of some job
        return None
    if name == "DAGMAN_ALWAYS_RUN_POST":
        return "set it for the pool. Put it in the DAG's CONFIG file"
    for pattern, feature in _FEATURES.items():
        if re.fullmatch(f"{_PREFIX}(?:{pattern})", name):
            return feature
    return None
