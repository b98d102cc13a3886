"""HTCondor's bindings, in a process of their own: they block, and their configuration is global.

A `BindingsClient` starts this program for one collector and one token, and sends it lines of JSON that each
name a method of `Session`. It prints an empty line once it has started, and then answers each call with a
line, in which ads are as HTCondor prints them. It does not import Django.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import socket
import sys
from collections.abc import Callable
from typing import Any

import classad2
import htcondor2

IDLE_SECONDS = 120
NOBODY = 65534
_LOCATION = ["Name", "MyAddress", "CondorVersion"]
# The schedd's limits, by the number that is all the bindings say of them
_SCHEDD_LIMITS = {"-2": "MAX_JOBS_SUBMITTED", "-3": "MAX_JOBS_PER_OWNER"}


class Forbidden(Exception):
    """The daemon knows the token, but does not let it write."""


class Session:
    """The calls that the server can make. A LookupError says that a daemon cannot be found or reached."""

    def __init__(self, collector: str) -> None:
        self._address = collector
        self._collector = htcondor2.Collector(collector)
        self._schedds: dict[str, Any] = {}
        self._submitted: Any = None

    def _schedd(self, name: str) -> Any:
        if name not in self._schedds:
            self.schedds()
        if name not in self._schedds:
            raise LookupError(f"The collector {self._address} lists no schedd named {name}.")
        return htcondor2.Schedd(self._schedds[name])

    def schedds(self) -> list[str]:
        found = self._collector.query(htcondor2.AdType.Schedd, projection=_LOCATION)
        self._schedds = {ad["Name"]: ad for ad in found}
        return sorted(self._schedds)

    def diagnose(self, schedd: str = "", level: str = "READ") -> str:
        """The identity that the token has at a schedd, or at the collector.

        The bindings' own errors are vague, so this resolves, connects and authenticates one step at a time.
        """
        if schedd:
            self._schedd(schedd)
            daemon = f"the schedd {schedd}"
            sinful = self._schedds[schedd]["MyAddress"]
        else:
            daemon = "the collector"
            sinful = self._address
        address, _, options = sinful.strip("<>").partition("?")
        host, _, port = address.rpartition(":")
        try:
            with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as connection:
                peer = connection.getpeername()[0]
        except socket.gaierror:
            raise LookupError(f"The name {host} is not known to this server's DNS.") from None
        except OSError as error:
            raise LookupError(
                f"Cannot connect to {daemon} at {address}: {error.strerror or error}."
            ) from None
        if not schedd:  # `ping` takes only a numeric address
            ip = f"[{peer}]" if ":" in peer else peer
            options = options or f"alias={host}"
            sinful = f"<{ip}:{port}?{options}>"
        try:
            return str(htcondor2.ping(sinful, level).get("MyRemoteUserName", ""))
        except htcondor2.HTCondorException as error:
            refusal = f"Something answers for {daemon} at {address}, but does not take the token for {level}."
            if level != "READ":
                raise Forbidden(f"{refusal} Check that its identity is in ALLOW_{level}. ({error})") from None
            # A shared port answers for a daemon that is down, and the bindings' error is then the same
            raise LookupError(
                f"{refusal} Check that the daemon is running, and that this pool signed the token, allows "
                f"IDTOKENS, and has its identity in ALLOW_READ. ({error})"
            ) from None

    def ads(self, kind: str, constraint: str, projection: list[str]) -> list[str]:
        found = self._collector.query(htcondor2.AdType[kind], constraint, projection)
        return [_printed(ad) for ad in found]

    def limits(self) -> dict[str, str]:
        """The negotiator's knobs that look like concurrency limits, and are not HTCondor's own."""
        limits = {}
        for negotiator in self._collector.query(htcondor2.AdType.Negotiator)[:1]:
            knobs = htcondor2.RemoteParam(negotiator)
            for name in map(str.upper, knobs.keys()):
                is_site_limit = name.endswith("_LIMIT") and name not in htcondor2.param
                if is_site_limit or name.startswith("CONCURRENCY_LIMIT_DEFAULT_"):
                    limits[name] = knobs[name]
        return limits

    def has_user(self, schedd: str, user: str) -> bool:
        """Whether the schedd has a record of the user. Without one, even a queue superuser changes no job."""
        return bool(self._schedd(schedd).queryUserAds(f"User == {classad2.quote(user)}", ["User"]))

    def summary(self, schedd: str) -> str:
        return str(self._schedd(schedd).query(opts=htcondor2.QueryOpt.SummaryOnly)[0].printOld())

    def query(self, schedd: str, constraint: str, projection: list[str], limit: int = -1) -> list[str]:
        return [_printed(ad) for ad in self._schedd(schedd).query(constraint, projection, limit=limit)]

    def integers(self, schedd: str, projection: list[str]) -> list[list[int]]:
        """These attributes of every job in the queue, with 0 for a value that is not an integer."""
        found = self._schedd(schedd).query(projection=projection)
        return [[_integer(ad.get(name)) for name in projection] for ad in found]

    def history(self, schedd: str, projection: list[str], since: str, limit: int) -> list[str]:
        found = self._schedd(schedd).history(None, projection, limit, classad2.ExprTree(since))
        return [_printed(ad) for ad in found]

    def act(self, schedd: str, action: str, ids: list[str], reason: str, subcode: int = 0) -> dict[str, int]:
        why = _storable(reason, action), subcode  # the bindings drop a reason that comes alone
        return dict(self._schedd(schedd).act(htcondor2.JobAction[action], ids, why))

    def edit(self, schedd: str, ids: list[str], attributes: dict[str, str]) -> None:
        for name, text in attributes.items():
            self._schedd(schedd).edit(ids, name, text)

    def submit(self, schedd: str, commands: dict[str, str]) -> str:
        """Queue one job and return its id. The schedd holds it until `spool` has sent its inputs."""
        self._submitted = self._schedd(schedd).submit(htcondor2.Submit(commands), spool=True)
        return f"{self._submitted.cluster()}.0"

    def spool(self, schedd: str) -> None:
        self._schedd(schedd).spool(self._submitted)

    def reschedule(self, schedd: str) -> None:
        self._schedd(schedd).reschedule()

    def retrieve(self, schedd: str, constraint: str) -> None:
        self._schedd(schedd).retrieve(constraint)

    def answer(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Call a method. The answer has a `result`, or else an `error` and its `cause`."""
        call: Callable[..., Any] = getattr(self, name)
        try:
            return {"result": call(**arguments)}
        except (Forbidden, LookupError) as error:
            return _failure(error)
        except Exception as error:
            self._schedds = {}  # a schedd that has restarted has a new address
            return self._diagnosed_failure(name, arguments.get("schedd", ""), " ".join(str(error).split()))

    def _diagnosed_failure(self, name: str, schedd: str, message: str) -> dict[str, Any]:
        """Find why a call failed. If the daemon is up and takes the token, the request itself was refused."""
        try:
            self.diagnose()
            if schedd:
                self.diagnose(schedd)
            if name in ("act", "edit", "submit", "spool", "retrieve"):
                self.diagnose(schedd, "WRITE")
        except (Forbidden, LookupError) as error:
            return _failure(error)
        except Exception:
            return {"error": message, "cause": "unknown"}
        if name == "submit" and "MAX_JOBS_" in message:
            return {"error": message, "cause": "quota"}
        limit = _SCHEDD_LIMITS.get(message.partition("Schedd says ")[2].strip("."))
        if name == "submit" and limit:
            return {"error": f"The schedd takes no more jobs for now: {limit} is reached.", "cause": "quota"}
        is_refused = name in ("edit", "submit") and "connect" not in message.lower()
        return {"error": message, "cause": "request" if is_refused else "unknown"}


def _storable(reason: str, action: str) -> str:
    """A schedd silently drops a reason with a line break, and puts a hold's between quotes unescaped."""
    line = " ".join(reason.splitlines())
    return line.replace('"', '\\"') if action == "Hold" else line


def _failure(error: Exception) -> dict[str, Any]:
    return {"error": str(error), "cause": "token" if isinstance(error, Forbidden) else "unknown"}


def _integer(value: Any) -> int:
    return value if type(value) is int else 0


def _printed(ad: Any) -> str:
    """The ad without ServerTime, so that an unchanged job has an unchanged text."""
    ad.pop("ServerTime", None)
    try:
        return str(ad.printOld())
    except UnicodeDecodeError as error:
        return bytes(error.object).decode(errors="replace")


def _next_call(folder: str) -> str:
    """The server's next line. Empty once it has gone, or has been idle with no files in this folder."""
    while not select.select([sys.stdin], [], [], IDLE_SECONDS)[0]:
        if os.listdir(folder) == ["tokens"]:
            return ""
    return sys.stdin.readline()


def main() -> None:
    folder = os.getcwd()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the library prints must not mix with the replies
    "a".encode("idna")  # loads the codec while Python's own files can still be read
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    session = Session(os.environ["_CONDOR_COLLECTOR_HOST"])
    try:
        print(file=replies, flush=True)
        while line := _next_call(folder):
            print(json.dumps(session.answer(*json.loads(line))), file=replies, flush=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
