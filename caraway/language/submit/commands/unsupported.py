"""Refuses unsupported commands and attributes, where ignoring them would change a result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.amounts import checked_number
from caraway.language.submit.commands.table import ATTRIBUTES, REFUSED_ATTRIBUTES
from caraway.language.submit.job import Job
from caraway.language.values import constant

_NOT_FORWARDED = frozenset(map(str.lower, ATTRIBUTES.values()))
_SIZES = ("requestmemory", "requestdisk")  # these may be fractions, which are rounded up
_STANDARD_REQUESTS = ("requestcpus", "requestgpus", *_SIZES)
NUMBERS = frozenset(
    {"allowedexecuteduration", "allowedjobduration", "jobmaxvacatetime", "maxjobretirementtime"}
    | {"gpusmincapability", "gpusmaxcapability", "gpusminmemory", "gpusminruntime"}
    | {"nextrequestmemory", "maxrequestmemory", "nextrequestdisk", "maxrequestdisk"}
)
"""The attributes, other than requests, that mean nothing unless they are numbers."""
# The commands that record earlier matches, and the attributes that would hold them.
_RECORDS_OF_MATCHES = {"job_machine_attrs": "MachineAttr", "match_list_length": "LastMatchName"}


def check_attribute(name: str, text: str, forwarded: bool = False) -> None:
    """Raise BadInput if the attribute turns on a feature that is not supported.

    A `forwarded` job goes to an HTCondor pool, which has most of these features.
    """
    key = name.lower()
    if key not in REFUSED_ATTRIBUTES or (forwarded and key not in _NOT_FORWARDED):
        return
    if constant(text) not in (None, False, ""):
        raise BadInput(f"{REFUSED_ATTRIBUTES[key]} are not supported")


def check_amount(name: str, text: str, ad: Mapping[str, str] = {}) -> None:
    """Raise BadInput if a request, such as RequestGPUs, is negative or a fraction that cannot be given."""
    key = name.lower()
    if text.isdigit():
        return
    if key not in _STANDARD_REQUESTS and isinstance(constant(text), str):  # a pattern for a site's resource
        return
    amount = checked_number(text, ad) or 0
    if amount < 0:
        raise BadInput("a request cannot be negative")
    if key not in _SIZES and amount % 1 > 0:
        raise BadInput("it must be a whole number, since jobs cannot share one of these")


def check_attributes(attributes: Mapping[str, str], ad: Mapping[str, str]) -> None:
    """Check new values for some attributes of a queued job. `ad` is the job's whole ad."""
    resource = constant(ad.get("gridresource", "undefined"))
    forwarded = isinstance(resource, str) and resource.startswith("condor ")
    for name, text in {**attributes, **_requests_that_read(attributes, ad)}.items():
        try:
            check_attribute(name, text, forwarded)
            if not forwarded and _is_request(name.lower(), text, ad):
                check_amount(name, text, ad)
            elif name.lower() in NUMBERS and text != "undefined":
                checked_number(text, ad)
        except BadInput as error:
            raise BadInput(f"{name} = {text[:80]}: {error.cause}.") from None


def _requests_that_read(attributes: Mapping[str, str], ad: Mapping[str, str]) -> dict[str, str]:
    """The job's other standard requests whose values depend on these attributes."""
    keys = set(map(str.lower, attributes))
    others = (key for key in _STANDARD_REQUESTS if key not in keys)
    return {key: ad[key] for key in others if not keys.isdisjoint(classads.closure([key], ad))}


def _is_request(key: str, text: str, ad: Mapping[str, str]) -> bool:
    """Whether the attribute requests a resource, and does not merely start with Request."""
    if key in _STANDARD_REQUESTS and text != "undefined":
        return True
    return key.startswith("request") and key in classads.own_references(ad.get("requirements", "true"))


def refused_settings(job: Job) -> Iterator[tuple[str, str]]:
    """Yield (command, cause) for each command that is supported, but not with this job's value."""
    if not job.flag("want_job_networking", True):
        yield "want_job_networking", "a job cannot be cut off from the network"
    if not job.flag("run_as_owner", True):
        yield "run_as_owner", "an admin sets the account that your jobs run as"
    is_in_place = job.description.directory is not None and not job.context.spool
    if is_in_place and job.flag("copy_to_spool", False):
        yield "copy_to_spool", "the executable is read when the job starts. To copy it now, use -spool"
    for command in ("machine_count", "node_count"):
        if job.command(command) not in ("", "1"):
            yield command, "a job runs on one machine. For more cores there, use request_cpus"
    for command, attribute in _RECORDS_OF_MATCHES.items():
        if job.command(command) and _mentions(job, rf"\b{attribute}\w*\d"):
            yield command, f"earlier matches are not recorded, so {attribute}... would always be undefined"


def _mentions(job: Job, pattern: str) -> bool:
    settings = (setting for statement in job.description.statements for setting in statement.settings)
    return any(re.search(pattern, setting.value, re.IGNORECASE) for setting in settings)
