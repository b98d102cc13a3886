"""Attached HTCondor pools: their addresses and tokens, and who is who in them."""

from __future__ import annotations

import base64
import json
import re
import time
from contextlib import suppress
from typing import NamedTuple

from caraway.errors import BadInput, Conflict, NotAllowed
from caraway.language.submit import Description
from caraway.language.submit.description import Setting
from caraway.language.values import constant
from scheduler.accounts import keys
from scheduler.models import AttachedPool, Job, Launch, PoolOwner, Schedd
from scheduler.models.grid import LaunchQuerySet
from scheduler.models.jobs import schedd_of_key

DEFAULT_PORT = 9618
_ADDRESS = re.compile(r"([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::(\d{1,5}))?(\?sock=[\w-]+)?", re.ASCII)
_TOKEN = re.compile(r"[\w-]+\.([\w-]+)\.[\w-]+", re.ASCII)
_PRIVILEGED = ("root", "condor", "condor_pool")


class Identity(NamedTuple):
    pool: AttachedPool
    owner: str
    token: str


def collector_address(text: str) -> str:
    match = _ADDRESS.fullmatch(text.strip().lower())
    if not match or not 0 < (port := int(match[2] or DEFAULT_PORT)) < 2**16:
        raise BadInput("A collector's address is a host and perhaps a port, such as cm.example.org:9618.")
    return f"{match[1]}:{port}{match[3] or ''}"


def token_in(text: str) -> str:
    """From the text of a token file, which may have comments."""
    lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines()]
    token = "".join(line for line in lines if not line.startswith("#"))
    subject_of(token)
    return token


def subject_of(token: str) -> str:
    """As the token says. Only its pool can tell whether it is genuine."""
    match = _TOKEN.fullmatch(token)
    try:
        claims = json.loads(base64.urlsafe_b64decode(f"{match[1] if match else ''}=="))
        subject, expired = str(claims["sub"]), claims.get("exp", float("inf")) < time.time()
    except (ValueError, KeyError, TypeError):
        raise BadInput(
            "This is not an IDTOKEN. condor_token_create and condor_token_fetch print one."
        ) from None
    if expired:
        raise BadInput(f"The token of {subject} has expired.")
    return subject


def speaks_for(token: str, owner: str) -> bool:
    return subject_of(token).partition("@")[0] == owner


def identity_at(collector: str, user_id: int) -> Identity:
    """Who the user's jobs run as in the pool with that collector. It is never anyone but their own owner."""
    if not (pool := AttachedPool.objects.filter(collector=collector_address(collector)).first()):
        raise NotAllowed(f"Grid jobs may not go to {collector}: an admin has not attached that pool.")
    if not (owner := PoolOwner.objects.filter(pool=pool, user=user_id).first()):
        raise NotAllowed(f"You cannot send jobs to {pool}: an admin has yet to map you to an owner there.")
    if owner.name in _PRIVILEGED:
        raise NotAllowed(f"You are mapped to {owner.name} in {pool}, and no job runs as that identity.")
    token = keys.unseal(owner.sealed_token or pool.sealed_token)
    if not speaks_for(token, owner.name):
        raise NotAllowed(
            f"Your job would run in {pool} as {subject_of(token)}, and not as {owner.name}, so it is "
            f"refused. An admin can add a token of {owner.name}'s own to your mapping."
        )
    return Identity(pool, owner.name, token)


def launches_at(pool: AttachedPool) -> LaunchQuerySet:
    """Those that are open."""
    launches = Launch.objects.open().filter(resource__startswith="condor ")
    resources = launches.order_by().values_list("resource", flat=True).distinct()
    return launches.filter(resource__in=[it for it in resources if _collector_in(it) == pool.collector])


def _collector_in(resource: str) -> str:
    """Empty unless it names a schedd. An edit can leave any text in GridResource."""
    words = resource.split()
    with suppress(BadInput):
        return collector_address(words[2]) if len(words) == 3 and words[0] == "condor" else ""
    return ""


def sent_to(description: Description, destination: str) -> Description:
    """The same jobs, in the grid universe. `destination` is POOL, or POOL/SCHEDD."""
    if not destination:
        return description
    name, _, wanted = destination.partition("/")
    pool = AttachedPool.named(name)
    schedds = sorted(pool.schedds.values_list("name", flat=True))
    if not schedds:
        raise Conflict(f"No schedd of {pool} has been heard from yet.")
    if wanted not in schedds and (wanted or len(schedds) > 1):
        raise BadInput(f"Name one of its schedds, as {pool}/SCHEDD: {', '.join(schedds)}.")
    resource = f"condor {wanted or schedds[0]} {pool.collector}"
    settings = [Setting("universe", "grid"), Setting("grid_resource", resource)]
    return description._replace(
        statements=[it._replace(settings=[*it.settings, *settings]) for it in description.statements]
    )


def destination_of(job: Job) -> str:
    """Where `sent_to` would send another like it. Empty for one that has nothing to do with HTCondor."""
    schedds = Schedd.objects.select_related("pool")
    resource = str(constant(job.cluster.lowered_ad.get("gridresource", '""')))
    if job.is_mirrored:
        schedd = schedds.filter(id=schedd_of_key(job.id)).first()
    elif collector := _collector_in(resource):
        schedd = schedds.filter(name=resource.split()[1], pool__collector=collector).first()
    else:
        return ""
    if not schedd:
        return ""
    return schedd.pool.name if schedd.pool.schedds.count() == 1 else f"{schedd.pool}/{schedd}"
