"""How an attached pool is reached: its collector's address, its tokens, and whom a user's jobs run as."""

from __future__ import annotations

import base64
import json
import re
import time
from contextlib import suppress
from typing import NamedTuple

from caraway.errors import BadInput, NotAllowed
from scheduler.accounts import keys
from scheduler.models import AttachedPool, Launch, PoolOwner
from scheduler.models.grid import LaunchQuerySet
from scheduler.remote.htcondor.bindings_client import BindingsClient, client_for

DEFAULT_PORT = 9618
_ADDRESS = re.compile(r"([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::(\d{1,5}))?(\?sock=[\w-]+)?", re.ASCII)
_TOKEN = re.compile(r"[\w-]+\.([\w-]+)\.[\w-]+", re.ASCII)
_PRIVILEGED = ("root", "condor", "condor_pool")


class Identity(NamedTuple):
    """The Owner that a user's jobs run as in an attached pool, and the token that proves it."""

    pool: AttachedPool
    owner: str
    token: str


def collector_address(text: str) -> str:
    """The address in its usual spelling: in lower case, and with a port."""
    match = _ADDRESS.fullmatch(text.strip().lower())
    port = int(match[2] or DEFAULT_PORT) if match else 0
    if not match or not 0 < port < 2**16:
        raise BadInput("A collector's address is a host and perhaps a port, such as cm.example.org:9618.")
    return f"{match[1]}:{port}{match[3] or ''}"


def token_in(text: str) -> str:
    """The token in a token file's text, which may have comments. Raises if it is malformed or expired."""
    lines = [line.strip() for line in text.removeprefix("\ufeff").splitlines()]
    token = "".join(line for line in lines if not line.startswith("#"))
    subject_of(token)
    return token


def subject_of(token: str) -> str:
    """The identity that an unexpired token claims. Only its pool can tell whether it is genuine."""
    match = _TOKEN.fullmatch(token)
    payload = match[1] if match else ""
    try:
        claims = json.loads(base64.urlsafe_b64decode(f"{payload}=="))
        subject = str(claims["sub"])
        expired = claims.get("exp", float("inf")) < time.time()
    except (ValueError, KeyError, TypeError):
        raise BadInput(
            "This is not an IDTOKEN. condor_token_create and condor_token_fetch print one."
        ) from None
    if expired:
        raise BadInput(f"The token of {subject} has expired.")
    return subject


def speaks_for(token: str, owner: str) -> bool:
    return subject_of(token).partition("@")[0] == owner


def client_of(pool: AttachedPool, owner: PoolOwner | None = None) -> BindingsClient:
    """A client with the pool's token, or with the owner's own if an admin has saved one."""
    sealed = owner.sealed_token if owner and owner.sealed_token else pool.sealed_token
    token = keys.unseal(sealed)
    subject_of(token)  # raises if the token has expired, which HTCondor would not say clearly
    return client_for(pool.collector, token)


def identity_at(collector: str, user_id: int) -> Identity:
    """Whom the user's jobs run as in the pool with that collector: only ever the Owner mapped to them."""
    pool = AttachedPool.objects.filter(collector=collector_address(collector)).first()
    if not pool:
        raise NotAllowed(f"Grid jobs may not go to {collector}: an admin has not attached that pool.")
    owner = PoolOwner.objects.filter(pool=pool, user=user_id).first()
    if not owner:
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


def open_launches_at(pool: AttachedPool) -> LaunchQuerySet:
    """The launches that still depend on the pool's address and tokens."""
    launches = Launch.objects.open().filter(resource__startswith="condor ")
    resources = launches.order_by().values_list("resource", flat=True).distinct()
    there = [resource for resource in resources if collector_in(resource) == pool.collector]
    return launches.filter(resource__in=there)


def collector_in(resource: str) -> str:
    """The address in `condor SCHEDD COLLECTOR`. Empty for any other text, which an edit may have left."""
    match resource.split():
        case ["condor", _, collector]:
            with suppress(BadInput):
                return collector_address(collector)
    return ""
