"""condor_hold, condor_release, condor_rm, condor_suspend, condor_continue and condor_vacate_job"""

from __future__ import annotations

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import (
    CONSTRAINT,
    POOL_FLAGS,
    Selection,
    all_of,
    check_all,
    client_for,
    is_job_id,
    select_to_change,
)
from caraway.client.rest import Client
from caraway.errors import NOT_YOURS, BadInput
from caraway.language.values import quote

Outcome = tuple[int, int, dict[str, int]]
"""How many jobs matched, how many changed, and a count of the others by cause."""


class Action:
    """An action's REST route, and HTCondor's words: its verb, for success, and for the wrong state."""

    def __init__(self, route: str, verb: str, done: str, wrong_state: str) -> None:
        self.route = route
        self.verb = verb
        self.done = done
        self.wrong_state = wrong_state


HOLD = Action("hold", "hold", "held", "already held")
RELEASE = Action("release", "release", "released", "not held to be released")
REMOVE = Action("remove", "remove", "marked for removal", "already marked for removal")
FORGET = Action("forget", "remove", "removed locally", "not in `X' state to be forcibly removed")
SUSPEND = Action("suspend", "suspend", "suspended", "not running to be suspended")
CONTINUE = Action("continue", "continue", "continued", "not running to be continued")
VACATE = Action("vacate", "vacate", "vacated", "not running to be vacated")
FAST_VACATE = Action("vacate", "fast-vacate", "fast-vacated", "not running to be fast-vacated")

SELECTION_HELP = "Ids and owners add up. Each -constraint, and -held, narrows them."
FLAGS = (
    CONSTRAINT,
    Flag("a|ll", "Every job that you may control"),
    Flag("held", "Only those that are held"),
    Flag("r|eason TEXT", "Why, for the job's record"),
    Flag("t|otals", "Count the jobs by outcome too"),
    *POOL_FLAGS,
)


def hold(argv: list[str]) -> int:
    return _run("condor_hold", HOLD, argv, Flag("s|ubcode NUMBER", "Set HoldReasonSubCode"))


def release(argv: list[str]) -> int:
    return _run("condor_release", RELEASE, argv)


def remove(argv: list[str]) -> int:
    return _run(
        "condor_rm", REMOVE, argv, Flag("f|orcex", "Take jobs that are already removed out of the queue")
    )


def suspend(argv: list[str]) -> int:
    return _run("condor_suspend", SUSPEND, argv)


def resume(argv: list[str]) -> int:
    return _run("condor_continue", CONTINUE, argv)


def vacate(argv: list[str]) -> int:
    return _run("condor_vacate_job", VACATE, argv, Flag("f|ast", "Kill at once, with no grace time"))


def _run(command: str, action: Action, argv: list[str], *extra: Flag) -> int:
    """Run one action command, and return its exit code.

    As in HTCondor, jobs that are named singly count as a success if any one is changed: the others may just
    have ended.
    """
    usage = f"{command} [FLAG...] [CLUSTER | CLUSTER.PROC | OWNER]...\n{SELECTION_HELP}"
    arguments = parse(argv, usage, (*extra, *FLAGS))
    if "forcex" in arguments:
        action = FORGET
    elif "fast" in arguments:
        action = FAST_VACATE
    check_all(arguments)
    constraints = arguments.expressions("constraint")
    select_to_change(arguments.words, constraints)  # refuse a bad word before any job is changed
    if not (arguments.words or constraints or "all" in arguments or "held" in arguments):
        raise BadInput("You did not specify any jobs. Give ids, an owner, -constraint or -all.")
    jobs = [word for word in arguments.words if _is_one_job(word)]
    groups = [word for word in arguments.words if not _is_one_job(word)]
    details = {
        "reason": arguments.value("reason") or f"via {command}",
        "subcode": arguments.integer("subcode") or 0,
        "fast": "fast" in arguments,
        "take_over": action is HOLD,
        "states": ["held"] if "held" in arguments else [],
    }
    client = client_for(arguments)

    def act(words: list[str]) -> Outcome:
        selection = select_to_change(words, constraints) or {"all": True}
        outcome = post_action(client, action.route, selection | details)
        if "totals" in arguments:
            print_stdout(_totals(action, outcome))
        return outcome

    typed = arguments.values("constraint")
    groups_done = True
    if groups or not jobs:
        groups_done = _report_many(action, _phrase(groups, typed), act(groups))
    jobs_done = [_report_job(action, job, _phrase([], typed), act([job])) for job in jobs]
    jobs_failed = bool(jobs) and not any(jobs_done)
    return 1 if jobs_failed or not groups_done else 0


def _is_one_job(word: str) -> bool:
    return is_job_id(word) and "." in word


def _phrase(groups: list[str], constraints: list[str]) -> str:
    """HTCondor's words for the jobs of these clusters and owners that meet the constraints."""
    if len(groups) == 1 and not constraints:
        return f" in cluster {groups[0]}" if is_job_id(groups[0]) else f' of user "{groups[0]}"'
    named = [f"ClusterId == {word}" if is_job_id(word) else f"Owner == {quote(word)}" for word in groups]
    terms = [*constraints, " || ".join(named)] if named else constraints
    return f" matching constraint ({all_of(terms)})" if terms else ""


def post_action(client: Client, route: str, body: Selection) -> Outcome:
    answer = client.post(f"/jobs/actions/{route}", body)
    return answer["matched"], answer["changed"], answer["skipped"]


def _totals(action: Action, outcome: Outcome) -> str:
    matched, changed, skipped = outcome
    denied = skipped.get(NOT_YOURS, 0)
    wrong_state = matched - changed - denied
    already_done = wrong_state if action.wrong_state.startswith("already") else 0
    return (
        f"{changed} Succeeded, 0 Failed, {int(not matched)} Not Found, "
        f"{wrong_state - already_done} Bad Status, {already_done} Already Done, {denied} Permission Denied"
    )


def _report_job(action: Action, job: str, phrase: str, outcome: Outcome) -> bool:
    """Print the outcome for one job, and return whether it was changed."""
    matched, changed, skipped = outcome
    if changed:
        print_stdout(f"Job {job} {action.done}")
    elif NOT_YOURS in skipped:
        print_stderr(f"\nPermission denied to {action.verb} job {job}")
    elif matched:
        print_stderr("\n".join(["", f"Job {job} {action.wrong_state}", *skipped]))
    else:
        print_stderr(f"\nJob {job} not found{phrase}")
    return bool(changed)


def _report_many(action: Action, phrase: str, outcome: Outcome) -> bool:
    """Print the outcome for clusters, owners or constraints, and return whether it is a success.

    The phrase is empty for -all, which succeeds on an empty queue.
    """
    matched, changed, skipped = outcome
    if changed:
        print_stdout(f"All jobs{phrase} have been {action.done}")
    elif not matched and not phrase:
        print_stderr("There are no jobs in the queue")
        return True
    else:
        print_stderr(f"\nCouldn't find/{action.verb} all jobs{phrase}")
        for cause, count in skipped.items():
            print_stderr(f"{count} job(s): {cause}")
    return bool(changed)
