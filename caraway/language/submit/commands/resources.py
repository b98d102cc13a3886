"""Requests for CPUs, memory, disk, GPUs and a site's own resources."""

from __future__ import annotations

import re
from functools import lru_cache, partial

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.submit.commands.expressions import (
    KIB,
    MIB,
    checked,
    expression,
    numeric,
    own_attributes,
    quantity,
    size,
)
from caraway.language.submit.commands.table import KNOBS
from caraway.language.submit.commands.unsupported import check_amount
from caraway.language.submit.job import Job
from caraway.language.submit.paths import grid_type
from caraway.language.submit.proofreader import likely_spelling
from caraway.language.values import Ad, constant

RESOURCE_NAME = re.compile(r"[A-Za-z]\w{0,99}", re.ASCII)

_UNITS = {"Memory": MIB, "Disk": KIB}
_STANDARD_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
_GPU_BOUNDS = {
    "gpus_minimum_capability": ("GPUsMinCapability", "Capability >="),
    "gpus_maximum_capability": ("GPUsMaxCapability", "Capability <="),
    "gpus_minimum_memory": ("GPUsMinMemory", "GlobalMemoryMb >="),
    "gpus_minimum_runtime": ("GPUsMinRuntime", "MaxSupportedVersion >="),
}


def _request(job: Job, resource: str) -> str:
    """The amount of one resource: from +RequestName, request_name or the pool's default. Or ""."""
    command = f"request_{resource.lower()}"
    unit = _UNITS.get(resource)
    text = expression(job, f"my.request{resource.lower()}")
    text = text or (size(job, command, unit) if unit else expression(job, command))
    if text.startswith("-") and isinstance(constant(text), int | float) and job.command(command):
        raise job.error(command, "a request cannot be negative")
    knob = f"JOB_DEFAULT_REQUEST{resource.upper()}"
    if text or knob not in KNOBS:
        return text
    default = job.context.knobs.get(knob) or KNOBS[knob]
    return quantity(default, unit) if unit else checked(default)


def requested(job: Job) -> Ad:
    """Each resource that the job asks for, with the amount."""
    resources = {resource.lower(): resource for resource in _STANDARD_RESOURCES}
    for key, name in job.custom.items():
        if key.startswith("request_"):
            resources.setdefault(key.removeprefix("request_"), name[len("request_") :])
    amounts = {resource: _request(job, resource) for resource in resources.values()}
    return {resource: text for resource, text in amounts.items() if text not in ("", "undefined")}


def requests(job: Job) -> Ad:
    amounts = requested(job)
    for resource in [resource for resource in amounts if resource not in _STANDARD_RESOURCES]:
        command = f"request_{resource.lower()}"
        if not RESOURCE_NAME.fullmatch(resource):
            raise job.error(command, "that cannot be the name of a resource")
        if spelling := _misspelt(command):
            job.warn(command, f"{command} asks for a resource named {resource}. Did you mean {spelling}?")
    if grid_type(job) != "condor":  # another pool has its own rules for amounts
        for resource, text in amounts.items():
            _check_request(job, resource, text)
    return {f"Request{resource}": text for resource, text in amounts.items()}


def _check_request(job: Job, resource: str, text: str) -> None:
    known = {} if text.isdigit() else own_attributes(job, text)
    try:
        check_amount(f"Request{resource}", text, known)
    except BadInput as error:
        as_attribute = f"my.request{resource.lower()}"
        command = as_attribute if job.command(as_attribute) else f"request_{resource.lower()}"
        raise job.error(command, error.cause) from None


@lru_cache(maxsize=1024)
def _misspelt(command: str) -> str | None:
    return likely_spelling(command, cutoff=0.88)


def _runtime_version(text: str) -> str:
    """CUDA writes 11.2 as 11020."""
    match = re.fullmatch(r"(\d{1,3})(?:\.(\d{1,2}))?", text, re.ASCII)
    return str(int(match[1]) * 1000 + int(match[2] or 0) * 10) if match else checked(text)


def gpus(job: Job) -> Ad:
    """The `gpus_*` bounds, and RequireGPUs, which adds a clause for each to the user's `require_gpus`."""
    if _request(job, "GPUs") in ("", "undefined"):
        for command in ("require_gpus", *_GPU_BOUNDS):
            if job.command(command):
                job.warn(command, f"{command} has no effect without request_gpus.")
        return {}
    ad = Ad()
    own = expression(job, "require_gpus")
    clauses = []
    for command, (attribute, comparison) in _GPU_BOUNDS.items():
        if not job.command(command):
            continue
        if command == "gpus_minimum_memory":
            ad[attribute] = size(job, command, MIB)
        else:
            bound = job.converted(command, _runtime_version if "runtime" in command else checked)
            ad[attribute] = numeric(job, command, bound)
        if not own or comparison.split()[0].lower() not in classads.own_references(own):
            clauses.append(f"{comparison} {attribute}")
    if own:
        clauses.insert(0, f"({own})" if clauses and re.search(r"\|\||\?", own) else own)
    return ad | {"RequireGPUs": " && ".join(clauses)} if clauses else ad


def _parse_sizes(text: str, unit: int) -> list[str]:
    """Parse a list of increasing sizes, split at the commas outside brackets."""
    parts = []
    depth = 0
    start = 0
    for mark in re.finditer(r"[(){},]", text):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if mark[0] == "," and not depth:
            parts.append(text[start : mark.start()])
            start = mark.end()
    sizes = [quantity(part.strip(), unit) for part in [*parts, text[start:]]]
    numbers = [int(each) for each in sizes if each.isdigit()]
    if numbers != sorted(set(numbers)):
        raise BadInput("each size must be larger than the one before it")
    return sizes


def retries(job: Job) -> Ad:
    return _larger_requests(job, "Memory") | _larger_requests(job, "Disk")


def _larger_requests(job: Job, resource: str) -> Ad:
    """Either a list of larger requests, or a rule for the next request and its ceiling."""
    request = f"Request{resource}"
    command = f"retry_request_{resource.lower()}"
    unit = _UNITS[resource]
    step = size(job, f"{command}_increase", unit)
    ceiling = size(job, f"{command}_max", unit)
    if job.command(command):
        if step:
            job.warn(f"{command}_increase", f"{command}_increase has no effect beside {command}.")
        sizes = job.converted(command, partial(_parse_sizes, unit=unit))
        listed = {f"Retry{request}": f"{{ {','.join(numeric(job, command, each) for each in sizes)} }}"}
        return listed | {f"Max{request}": ceiling} if ceiling else listed
    next_request = f"{request} + {step}" if step.isdigit() else step
    if next_request and ceiling:
        return {f"Next{request}": next_request, f"Max{request}": ceiling}
    if ceiling:
        return {f"Retry{request}": f"{{ {ceiling} }}", f"Max{request}": ceiling}
    return {f"Retry{request}": f"{{ {next_request} }}"} if next_request else {}
