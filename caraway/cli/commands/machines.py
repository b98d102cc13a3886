"""condor_drain, condor_off, condor_on and condor_reschedule"""

from __future__ import annotations

from collections.abc import Mapping

from caraway.cli.flags import Arguments, Flag, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import POOL, all_of, pool_for
from caraway.client.rest import Client, access_point, quoted
from caraway.errors import BadInput, Conflict, NotFound

REASON = Flag("rea|son TEXT", "Shown on the machine's page, and in its jobs' events")
PACES = (
    Flag("g|raceful,force-graceful", "Evict each job when its retirement time is over (the default)"),
    Flag("pe|aceful", "Let its jobs finish"),
    Flag("q|uick", "Evict its jobs now, with their soft signal"),
    Flag("f|ast", "Kill its jobs now"),
)
TARGETS = (
    Flag("a|ll", "Every machine"),
    Flag("n|ame MACHINE", "This machine"),
    Flag("con|straint EXPR", "The machines with a listed slot for which the expression is true"),
    Flag("da|emon,subsystem NAME", "Only startd can be named: the agent itself keeps running"),
    Flag("st|artd", "The same as -daemon startd"),
    POOL,
)
DEFAULT_HELP = "With no machine named, this one."


def _pace(arguments: Arguments) -> dict[str, object]:
    """The request's pace and reason. The last pace flag wins."""
    paces = [use.name for use in arguments.uses if use.name in [flag.name for flag in PACES]]
    return {"pace": paces[-1] if paces else "graceful", "reason": arguments.value("reason") or ""}


def _machines(client: Client, arguments: Arguments) -> list[str]:
    """The names of the machines that the command line selects."""
    arguments.choice("daemon", ["startd"])
    names = arguments.words + arguments.values("name")
    if "all" in arguments and names:
        raise BadInput("-all cannot be used with the names of machines.")
    if "constraint" in arguments:
        return _matching_machines(client, all_of(arguments.expressions("constraint")), names)
    if "all" in arguments:
        cursor = "0"
        while cursor:
            page = client.get(f"/machines?cursor={cursor}")
            names += [machine["name"] for machine in page["machines"]]
            cursor = page["next"]
        return names
    return list(dict.fromkeys(names)) or [access_point()]


def _matching_machines(client: Client, constraint: str, names: list[str]) -> list[str]:
    """The machines with a slot that meets the constraint. If there are names, only those among them."""
    slots = client.rows("/slots/query", {"constraint": constraint, "columns": ["Machine"]})
    named = {name.lower() for name in names}
    found = [machine for _, machine in slots if not named or machine.lower() in named]
    if not found:
        which = "machine that you named" if named else "machine"
        raise NotFound(f"No {which} matches the constraint.")
    return list(dict.fromkeys(found))


def _send(client: Client, names: list[str], action: str, body: Mapping[str, object], done: str) -> int:
    """Post the action to each machine, print `done` with its name, and return the exit code."""
    failed = False
    for name in names:
        try:
            print_stdout(done.format(client.post(f"/machines/{quoted(name)}/{action}", body)["name"]))
        except (NotFound, Conflict) as error:
            print_stderr(f"ERROR: {error}")
            failed = True
    return int(failed)


def drain(argv: list[str]) -> int:
    flags = (
        Flag("c|ancel", "Stop draining, and take jobs again"),
        *PACES,
        REASON,
        Flag(
            "res|ume-on-completion,restart-on-completion,reconfig-on-completion",
            "Take jobs again once it is empty",
        ),
        POOL,
    )
    arguments = parse(argv, "condor_drain [FLAG...] MACHINE...\nMakes a machine take no more jobs.", flags)
    if not arguments.words:
        raise BadInput("Name the machine to drain.")
    if "cancel" in arguments:
        return _send(
            pool_for(arguments), arguments.words, "cancel-drain", {}, "Sent request to cancel draining on {}"
        )
    body = _pace(arguments) | {"resume": "resume-on-completion" in arguments}
    return _send(pool_for(arguments), arguments.words, "drain", body, "Sent request to drain {}")


def off(argv: list[str]) -> int:
    usage = f"condor_off [FLAG...] [MACHINE...]\nTakes a machine's slots out of the pool. {DEFAULT_HELP}"
    arguments = parse(argv, usage, (*PACES, REASON, *TARGETS))
    client = pool_for(arguments)
    done = 'Sent "Kill-Daemon" command for "startd" to {}'
    return _send(client, _machines(client, arguments), "off", _pace(arguments), done)


def on(argv: list[str]) -> int:
    usage = f"condor_on [FLAG...] [MACHINE...]\nMakes a machine that is off take jobs again. {DEFAULT_HELP}"
    arguments = parse(argv, usage, TARGETS)
    client = pool_for(arguments)
    return _send(
        client, _machines(client, arguments), "on", {}, 'Sent "Spawn-Daemon" command for "startd" to {}'
    )


def reschedule(argv: list[str]) -> int:
    usage = "condor_reschedule\nStarts a negotiation cycle now. Any change that matters starts one by itself."
    arguments = parse(
        argv, usage, (Flag("a|ll", "Accepted; the pool has one queue"), Flag("n|ame NAME", "Likewise"), POOL)
    )
    pool_for(arguments).post("/reschedule", {})
    print_stdout('Sent "Reschedule" command to local schedd')
    return 0
