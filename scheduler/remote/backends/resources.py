"""Which back end a `grid_resource` names, and whether a job may go there."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from django.utils.module_loading import import_string

from caraway.errors import BadInput, NotAllowed
from caraway.language import classads
from caraway.language.strings import words
from caraway.language.submit.grid import KEY_ATTRIBUTES, resource_words
from scheduler.accounts import keys
from scheduler.config import knobs
from scheduler.models import Launch
from scheduler.remote.attached import credentials
from scheduler.remote.backends.base import Backend

# Loaded on first use, since their libraries are large
BACKENDS = {"ec2": "scheduler.remote.backends.ec2.Ec2", "condor": "scheduler.remote.backends.condor.Condor"}

_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d{1,2}"
_AWS = re.compile(rf"ec2(?:-fips)?(?:\.{_REGION})?\.(?:amazonaws\.com(?:\.cn)?|amazonaws\.eu|api\.aws)")
_PLAIN_URL = re.compile(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./-]*)?", re.ASCII | re.I)


def backend_for(launch: Launch) -> Backend:
    backend: Backend = import_string(BACKENDS[launch.resource.split()[0]])(launch)
    return backend


def region_of(url: str) -> str:
    """The last part of the host's name that reads as one, as in vpce-1.ec2.eu-west-1.vpce.amazonaws.com."""
    labels = (urlsplit(url).hostname or "").split(".")
    return next((label for label in reversed(labels) if re.fullmatch(_REGION, label)), "us-east-1")


def _check_endpoint(url: str) -> None:
    if not (plain := _PLAIN_URL.fullmatch(url)):
        raise BadInput("An EC2 endpoint is a plain address, such as https://ec2.us-east-1.amazonaws.com/.")
    host, port = plain[1].lower(), plain[2] or ""
    if _AWS.fullmatch(host) and url.lower().startswith("https:") and port in ("", ":443"):
        return
    if not {host, host + port} & set(words(knobs().text("GRID_ALLOWED_HOSTS").lower())):
        raise NotAllowed(
            f"Grid jobs may not go to {host}{port}. AWS's own endpoints are allowed over https, and an admin "
            "can add others to GRID_ALLOWED_HOSTS."
        )


def allowed_resource(ad: Mapping[str, str]) -> str:
    """The job's resource in its usual spelling. Raises unless grid jobs may go there."""
    text = classads.attribute("GridResource", ad)
    parts = resource_words(text if isinstance(text, str) else "")
    if parts[0] == "ec2":
        _check_endpoint(parts[1])
    return " ".join(parts)


def key_files(ad: Mapping[str, str]) -> list[str]:
    """Those of the key id and of the secret, or none for a job that uses the account's keys."""
    paths = (classads.attribute(name, ad) for name in KEY_ATTRIBUTES)
    return [path for path in paths if isinstance(path, str)]


def ec2_keys(owner_id: int, paths: list[str], files: Mapping[str, str]) -> tuple[str, str]:
    """`files` is what was read on the submitter's side."""
    if not paths:
        if not (pair := keys.saved(owner_id, keys.EC2)):
            raise BadInput(
                "This job has no EC2 keys. Save yours on the Account page, or give condor_submit the files "
                "that hold them as ec2_access_key_id and ec2_secret_access_key."
            )
        return pair["id"], pair["secret"]
    if len(paths) != 2 or not files.keys() >= set(paths):
        raise BadInput("The files with this job's EC2 keys were not read when it was submitted.")
    key_id, secret = (keys.checked_key(files[path], "A file with an EC2 key") for path in paths)
    return key_id, secret


def check(owner_id: int, ad: Mapping[str, str], files: Mapping[str, str]) -> None:
    """Refuse at submission a job that would only be held."""
    kind, *place = allowed_resource(ad).split()
    if kind == "ec2":
        ec2_keys(owner_id, key_files(ad), files)
    else:
        credentials.identity_at(place[1], owner_id)
