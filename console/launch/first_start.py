"""Brings a pool's records up to date before it starts: tables, first admin, this machine, configuration."""

from __future__ import annotations

import secrets
import socket
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.management import call_command

from caraway.agent.accounts import own_name
from console.home import Home, write_private
from console.status.schema import lacks_migrations
from scheduler import db
from scheduler.execution import leases
from scheduler.maintenance import spool_check, standby
from scheduler.models import Machine, Token, User
from scheduler.operations.config.imports import import_file
from scheduler.submit.clusters import discard_abandoned


@dataclass(frozen=True)
class Prepared:
    admin: User
    admin_token: str
    password: str
    """Empty unless the admin was made just now."""
    machine: Machine
    agent_token: str
    ignored: list[str]
    standby_notice: str


def prepare(home: Home, config: Path | None) -> Prepared:
    if settings.EMBEDDED and not home.sqlite.exists():  # connecting would make one
        spool_check.require_unused_spool()
    spool_check.verify()
    if lacks_migrations():
        call_command("migrate", verbosity=0, skip_checks=True)
    spool_check.pair()
    spool_check.notice_copying()
    if settings.EMBEDDED:  # no other server can be at work
        leases.drop_connections()
        discard_abandoned(age=0)
    with db.writing():
        machine = _this_machine(home)  # first, since the file may give it a tag
    ignored = import_file(config, None) if config else []
    with db.writing():
        admin, password = _first_admin()
        tokens = (
            _kept_token(home, "admin-token", user=admin),
            _kept_token(home, "agent-token", machine=machine),
        )
    return Prepared(admin, tokens[0], password, machine, tokens[1], ignored, standby.notice())


def _first_admin() -> tuple[User, str]:
    if admin := User.objects.filter(is_superuser=True, is_active=True).order_by("id").first():
        return admin, ""
    account, password = own_name(), secrets.token_urlsafe(12)
    admin = User.objects.filter(username=account).first() or User(username=account)
    admin.is_superuser, admin.is_active, admin.unix_account = True, True, account
    admin.set_password(password)
    admin.save()
    return admin, password


def _this_machine(home: Home) -> Machine:
    """Known by its token, since a laptop's host name comes and goes."""
    token = Token.objects.with_secret(home.secret("agent-token")).first()
    if token and token.machine:
        return token.machine
    return Machine.objects.get_or_create(name=socket.gethostname(), defaults={"is_access_point": True})[0]


def _kept_token(home: Home, name: str, **holder: User | Machine) -> str:
    """The same from one start to the next, unless it was revoked."""
    secret = home.secret(name)
    if not Token.objects.with_secret(secret).filter(**holder).exists():
        _, secret = Token.objects.issue("", name="caraway up", **holder)
        write_private(home.private / name, secret)
    return secret
