"""The checks of `caraway doctor`: the status page's, and those too slow or too private for a page."""

from __future__ import annotations

import ssl
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from django import db
from django.conf import settings
from django.core import checks
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from caraway import protocol
from caraway.errors import CarawayError
from console.accounts.proxy import SHORTEST_SECRET
from console.status import apps_origin, connections, external_services, findings, isolation
from console.status.findings import Finding
from console.status.schema import lacks_migrations
from scheduler.maintenance import spool_check
from scheduler.maintenance.invariants import violations
from scheduler.models import User
from scheduler.notifications import mail

Check = Callable[[], Iterator[Finding]]


def _settings() -> Iterator[Finding]:
    if settings.DEBUG:
        yield Finding("Error pages show settings and code to anyone.", "Unset CARAWAY_DEBUG.")
    if not settings.PUBLIC_URL and not settings.EMBEDDED and not settings.HOME.stack_file.exists():
        remedy = "Set CARAWAY_PUBLIC_URL to the https:// address that users open."
        yield Finding("Cookies are not kept to HTTPS, and only localhost is served.", remedy, serious=False)
    if settings.PROXY_USER_HEADER and len(settings.PROXY_SECRET) < SHORTEST_SECRET:
        remedy = f"Set CARAWAY_PROXY_SECRET to {SHORTEST_SECRET} characters or more."
        yield Finding("Sign-in by a proxy has no sound secret, so no web process can start.", remedy)
    for message in checks.run_checks(include_deployment_checks=bool(settings.PUBLIC_URL)):
        if message.is_serious(checks.WARNING) and not message.is_silenced():
            yield Finding(message.msg, message.hint or "Run `caraway check --deploy`.", message.is_serious())


def _folders() -> Iterator[Finding]:
    spool = Path(settings.MEDIA_ROOT)
    try:
        spool.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=spool).close()
    except OSError as error:
        remedy = "Give it to the server's account, or correct CARAWAY_SPOOL."
        yield Finding(f"The spool, {spool}, cannot be written: {error.strerror}.", remedy)
        return
    for folder in (settings.HOME.private, spool):
        if all(path.stat().st_mode & 0o001 for path in (folder, *folder.resolve().parents)):
            yield Finding(f"Any account can reach into {folder}.", f"Run `chmod 700 {folder}`.")


def _database() -> Iterator[Finding]:
    try:
        if settings.EMBEDDED and not Path(db.connection.settings_dict["NAME"]).exists():
            spool_check.require_unused_spool()
            remedy = "Give the pool's folder as --home or CARAWAY_HOME, or start one with `caraway up`."
            yield Finding(f"There is no pool in {settings.HOME.path}.", remedy)
            return
        spool_check.verify()
        if lacks_migrations():
            yield Finding("The database lacks this version's tables.", "Run `caraway migrate`.")
    except spool_check.Mismatch as mismatch:
        yield Finding(mismatch.problem, mismatch.remedy)
    except (CarawayError, OSError) as error:
        yield Finding(f"The spool cannot be read: {error}", "No server process can start until it can.")
    except db.Error as error:
        remedy = settings.HOME.how_to_start("DATABASE_URL")
        yield Finding(f"The database does not answer: {error}".strip(), remedy)


def _postgresql() -> Iterator[Finding]:
    if settings.EMBEDDED:
        return
    with db.connection.cursor() as cursor:
        cursor.execute("SELECT name, setting FROM pg_settings")
        server_settings = dict(cursor.fetchall())
    for name in ("fsync", "synchronous_commit"):
        if server_settings[name] == "off":
            yield Finding(f"With {name} off, a power cut loses jobs.", "Turn it on in postgresql.conf.")
    needed = connections.needed()
    allowed = int(server_settings["max_connections"])
    if needed > allowed:
        remedy = "Raise max_connections in postgresql.conf."
        yield Finding(
            f"PostgreSQL allows {allowed} connections, and a busy pool needs {needed}.", remedy, serious=False
        )


def _address() -> Iterator[Finding]:
    """Connect as an agent would, which tests the name, the certificate and the proxy's WebSockets."""
    url = settings.PUBLIC_URL
    if not url:
        return
    try:
        connect(
            url.replace("http", "ws", 1) + protocol.PATH, open_timeout=5, close_timeout=1, proxy=None
        ).close()
    except ssl.SSLCertVerificationError as error:
        remedy = "Renew it. For a private authority, name its certificate in SSL_CERT_FILE."
        yield Finding(f"The certificate of {url} is not trusted: {error.verify_message}", remedy)
    except OSError as error:
        yield Finding(f"{url} does not answer: {error}", "Start nginx, or correct CARAWAY_PUBLIC_URL.")
    except WebSocketException as error:
        remedy = "See that the proxy reaches the web processes, and passes Upgrade headers on."
        yield Finding(f"{url} gives agents no WebSocket: {error}", remedy)


def _accounts() -> Iterator[Finding]:
    if not User.objects.filter(is_superuser=True, is_active=True).exists():
        yield Finding("The pool has no admin.", "Run `caraway createsuperuser`.")


def _mail() -> Iterator[Finding]:
    return external_services.mail_server(mail.probe)


def _records() -> Iterator[Finding]:
    if found := violations():
        remedy = "Take a backup, and report what `caraway check-pool` prints."
        yield Finding(f"The pool's records break its rules. {found[0]}", remedy)


_WITHOUT_DATABASE: dict[str, Check] = {
    "Settings": _settings,
    "Folders": _folders,
    "Redis": findings.broker,
    "Public address": _address,
    "Apps' address": apps_origin.check,
}
_WITH_DATABASE: dict[str, Check] = {
    "Standby": findings.restored_copy,
    "Server processes": findings.processes,
    "PostgreSQL's settings": _postgresql,
    "Disk": findings.disks,
    "Accounts": _accounts,
    "Machines": findings.machines,
    "Isolation": isolation.cgroups,
    "Mail": _mail,
    "Notifications": external_services.notifications,
    "Attached pools": external_services.attached_pools,
    "Grid resources": external_services.grid_resources,
    "Records": _records,
}


def examine() -> Iterator[tuple[str, list[Finding]]]:
    """Each part that this installation has, with what is wrong there."""
    is_present: dict[Check, bool] = {
        findings.broker: not settings.EMBEDDED,
        _postgresql: not settings.EMBEDDED,
        _address: bool(settings.PUBLIC_URL),
        apps_origin.check: bool(settings.APPS_URL),
        _mail: settings.SENDS_MAIL,
    }
    database_findings = list(_database())
    yield "Database", database_findings
    possible = _WITHOUT_DATABASE if database_findings else _WITHOUT_DATABASE | _WITH_DATABASE
    for part, check in possible.items():
        if is_present.get(check, True):
            yield part, list(check())
