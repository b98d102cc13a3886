"""Prepares a pool's records at each start: its tables, first admin, own machine and configuration."""

from __future__ import annotations

import multiprocessing
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connections

from caraway.agent.accounts import own_name
from caraway.errors import CarawayError
from console.common.home import Home, write_private
from console.status.schema import lacks_migrations
from scheduler import db, standby
from scheduler.execution import leases
from scheduler.maintenance import spool_check
from scheduler.models import Machine, Token, User
from scheduler.operations.config.imports import import_file
from scheduler.submit.clusters import discard_abandoned


@dataclass(frozen=True)
class PreparedPool:
    admin: User
    admin_token: str
    password: str
    """Empty unless the admin was made just now."""
    machine: Machine
    agent_token: str
    ignored: list[str]
    """The lines of the configuration file that have no effect."""
    standby_notice: str


def prepare(home: Home, config: Path | None) -> PreparedPool:
    if settings.EMBEDDED and not home.sqlite.exists():  # connecting would make one
        spool_check.require_unused_spool()
    spool_check.verify()
    if lacks_migrations():
        _migrate()
    spool_check.pair()
    spool_check.detect_copy()
    if settings.EMBEDDED:  # so this is the only server
        leases.drop_connections()
        discard_abandoned(age=0)
    with db.writing():
        machine = _this_machine(home)  # first, since the file may give it a tag
    ignored = import_file(config, None) if config else []
    with db.writing():
        admin, password = _first_admin()
        admin_token = _stored_token(home, "admin-token", user=admin)
        agent_token = _stored_token(home, "agent-token", machine=machine)
    return PreparedPool(admin, admin_token, password, machine, agent_token, ignored, standby.explanation())


def _migrate() -> None:
    """Migrate in a child, since this process would keep the 50 MB that it takes for as long as the pool runs.

    A forked child shares the home's lock, so no second pool can start while it works.
    """
    connections.close_all()
    options = {"verbosity": 0, "skip_checks": True}
    child = multiprocessing.get_context("fork").Process(target=call_command, args=["migrate"], kwargs=options)
    child.start()
    child.join()
    if child.exitcode:
        raise CarawayError("The database could not be migrated. The cause is printed above.")


def _first_admin() -> tuple[User, str]:
    """The oldest active admin. If there is none, make one, and return its password too."""
    if admin := User.objects.filter(is_superuser=True, is_active=True).order_by("id").first():
        return admin, ""
    account = own_name()
    password = secrets.token_urlsafe(12)
    admin = User.objects.filter(username=account).first() or User(username=account)
    admin.is_superuser = True
    admin.is_active = True
    admin.unix_account = account
    admin.set_password(password)
    admin.save()
    return admin, password


def _this_machine(home: Home) -> Machine:
    """This machine's row. It is found by its token, since a laptop's host name changes."""
    token = Token.objects.with_secret(home.secret("agent-token")).first()
    if token and token.machine:
        return token.machine
    return Machine.objects.get_or_create(name=socket.gethostname(), defaults={"is_access_point": True})[0]


def _stored_token(home: Home, name: str, **holder: User | Machine) -> str:
    """The secret in the named file of the home, or a new one if that token is not usable."""
    secret = home.secret(name)
    if not Token.objects.with_secret(secret).filter(**holder).exists():
        _, secret = Token.objects.issue("", name="caraway up", **holder)
        write_private(home.private / name, secret)
    return secret
