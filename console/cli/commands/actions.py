"""condor_hold, condor_release, condor_rm, condor_suspend, condor_continue and condor_vacate_job"""

from __future__ import annotations

from collections.abc import Iterator

from console.cli.client import Client
from console.cli.flags import Arguments, Flag, parse
from console.cli.output import complain, say
from console.cli.selection import CONSTRAINT, WHERE, Selection, client_for, is_job_id, select
from scheduler.errors import BadInput, NotAllowed, NotFound
from scheduler.language.old_strings import from_old


class Action:
    """An action's route, and HTCondor's words for it."""

    def __init__(self, route: str, verb: str, done: str, unfit: str) -> None:
        self.route, self.verb, self.done, self.unfit = route, verb, done, unfit


HOLD = Action("hold", "hold", "held", "already held")
RELEASE = Action("release", "release", "released", "not held to be released")
REMOVE = Action("remove", "remove", "marked for removal", "already marked for removal")
FORGET = Action("forget", "remove", "removed locally", "not in `X' state to be forcibly removed")
SUSPEND = Action("suspend", "suspend", "suspended", "not running to be suspended")
CONTINUE = Action("continue", "continue", "continued", "not running to be continued")
VACATE = Action("vacate", "vacate", "vacated", "not running to be vacated")

FLAGS = (
    CONSTRAINT,
    Flag("a|ll", "Every job that you may control"),
    Flag("held", "Only those that are held"),
    Flag("r|eason TEXT", "Why, for the job's record"),
    *WHERE,
)


def hold(argv: list[str]) -> int:
    return _act(HOLD, _parse("condor_hold", argv, Flag("s|ubcode NUMBER", "Set HoldReasonSubCode")))


def release(argv: list[str]) -> int:
    return _act(RELEASE, _parse("condor_release", argv))


def remove(argv: list[str]) -> int:
    arguments = _parse(
        "condor_rm", argv, Flag("f|orcex", "Take jobs that are already removed out of the queue")
    )
    return _act(FORGET if "forcex" in arguments else REMOVE, arguments)


def suspend(argv: list[str]) -> int:
    return _act(SUSPEND, _parse("condor_suspend", argv))


def resume(argv: list[str]) -> int:
    return _act(CONTINUE, _parse("condor_continue", argv))


def vacate(argv: list[str]) -> int:
    return _act(VACATE, _parse("condor_vacate_job", argv, Flag("f|ast", "Kill at once, with no grace time")))


def _parse(command: str, argv: list[str], *extra: Flag) -> Arguments:
    usage = f"{command} [FLAG...] [CLUSTER | CLUSTER.PROC | OWNER | -constraint EXPR | -all]..."
    return parse(argv, usage, (*extra, *FLAGS))


def _targets(arguments: Arguments) -> Iterator[tuple[str, Selection]]:
    """Each set of jobs that the command line names, with the words that describe it. They add up."""
    if "all" in arguments:
        if arguments.words or "constraint" in arguments:
            raise BadInput("-all cannot be used with job ids, owners or a constraint.")
        yield "", {"all": True}
    for word in arguments.words:
        yield f" in cluster {word.rstrip('.')}" if is_job_id(word) else f' of user "{word}"', select([word])
    for constraint in arguments.values("constraint"):
        yield f" matching constraint ({constraint})", select([], [from_old(constraint)])


def _act(action: Action, arguments: Arguments) -> int:
    targets = list(_targets(arguments)) or [("", {})] * ("held" in arguments)
    if not targets:
        raise BadInput("You did not specify any jobs. Give ids, an owner, -constraint or -all.")
    details = {
        "reason": arguments.value("reason"),
        "subcode": arguments.integer("subcode"),
        "fast": "fast" in arguments,
        "states": ["held"] * ("held" in arguments),
    }
    client, failed = client_for(arguments), False
    for phrase, selection in targets:
        body = selection | {name: value for name, value in details.items() if value}
        job = phrase.removeprefix(" in cluster ")
        if is_job_id(job) and "." in job:
            failed |= not _act_on_job(client, action, body, job)
        else:
            failed |= not _act_on_many(client, action, body, phrase)
    return int(failed)


def request(client: Client, route: str, body: Selection) -> tuple[int, int, dict[str, int]]:
    """How many jobs matched, how many changed, and a count of the others by cause."""
    try:
        answer = client.post(f"/jobs/actions/{route}", body)
    except NotFound:
        return 0, 0, {}
    return answer["matched"], answer["changed"], answer["skipped"]


def _act_on_job(client: Client, action: Action, body: Selection, job: str) -> bool:
    try:
        matched, changed, skipped = request(client, action.route, body)
    except NotAllowed as error:
        complain(f"\nPermission denied to {action.verb} job {job}: {error}")
        return False
    if changed:
        say(f"Job {job} {action.done}")
    elif matched:
        complain(f"\nJob {job} {action.unfit} ({'; '.join(skipped)})")
    else:
        complain(f"\nJob {job} not found")
    return bool(changed)


def _act_on_many(client: Client, action: Action, body: Selection, phrase: str) -> bool:
    _, changed, skipped = request(client, action.route, body)
    if changed:
        say(f"All jobs{phrase} have been {action.done}")
    else:
        complain(f"\nCouldn't find/{action.verb} all jobs{phrase}")
        for cause, count in skipped.items():
            complain(f"{count} job(s): {cause}")
    return bool(changed)
