"""condor_userprio"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from caraway.cli import output_flags
from caraway.cli.flags import Arguments, Flag, parse
from caraway.cli.output import format_time, one_line, print_stdout
from caraway.cli.queue_ads import fetch_from, matching
from caraway.cli.selection import CONSTRAINT, POOL_FLAGS, all_of, client_for
from caraway.client.rest import Client
from caraway.errors import BadInput

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

USAGE = """condor_userprio [FLAG...] [USER]...
Lists the priorities of those who used the pool in the last day. Lower is better. An admin can set them."""
FLAGS = (
    Flag("setf|actor USER FACTOR", "Twice the factor, half the share"),
    Flag("setfl|oor USER CORES", "Cores that the user gets ahead of anyone's share"),
    Flag("setc|eiling USER CORES", "The most cores that the user may hold; -1 for no ceiling"),
    Flag("setp|rio USER PRIORITY", "Set the real priority, which then follows usage again"),
    Flag("resetu|sage USER", "Forget the user's past usage"),
    Flag("reseta|ll", "Forget everyone's"),
    Flag("del|ete USER", "Forget the user's usage and settings"),
    Flag("all", "Every column"),
    Flag("allu|sers", "Everyone, however long ago they ran"),
    Flag("pr|iority", "The priority columns"),
    Flag("us|age", "The usage columns"),
    Flag("q|uotas", "The accounting groups, with their quotas"),
    Flag("mo|st,fl|at,hi|erarchical,groupo|rder,neg|otiator,col|lector,mod|ular", "Accepted"),
    CONSTRAINT,
    *output_flags.FLAGS,
    *POOL_FLAGS,
)
_SETTINGS = {
    "setfactor": ("factor", "The priority factor of {} was set to {:f}"),
    "setfloor": ("floor", "The floor of {} was set to {:g}"),
    "setceiling": ("ceiling", "The ceiling of {} was set to {:g}"),
    "setprio": ("real", "The priority of {} was set to {:f}"),
}
_HEADINGS = {
    "effective": ("Effective", "Priority"),
    "real": ("Real", "Priority"),
    "factor": ("Priority", "Factor"),
    "in_use": ("Wghted", "In Use"),
    "hours": ("Total Usage", "(wghted-hrs)"),
    "first": ("Usage", "Start Time"),
    "last": ("Last", "Usage Time"),
    "since": ("Time Since", "Last Usage"),
    "floor": ("Submitter", "Floor"),
    "ceiling": ("Submitter", "Ceiling"),
}
_VIEWS = {
    "all": list(_HEADINGS),
    "priority": ["effective", "real", "factor"],
    "usage": ["in_use", "hours", "first", "last"],
}
_DEFAULT_COLUMNS = ["effective", "factor", "in_use", "hours", "since", "floor", "ceiling"]
_DAY = 86400


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    client = client_for(arguments)
    if not _edit(client, arguments):
        _show(client, arguments)
    return 0


def _number(flag: str, text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise BadInput(f"-{flag} needs a number, not {text!r}.")


def _edit(client: Client, arguments: Arguments) -> bool:
    """Make the changes that the flags ask for, and return whether there were any."""
    edits = [use for use in arguments.uses if use.name in (*_SETTINGS, "resetusage", "resetall", "delete")]
    for use in edits:
        user = use.values[0] if use.values else None
        if use.name in _SETTINGS:
            setting, done = _SETTINGS[use.name]
            number = _number(use.name, use.values[1])
            is_unlimited = setting == "ceiling" and number == -1
            client.post("/priorities", {"submitter": user, setting: None if is_unlimited else number})
            print_stdout(done.format(user, number))
            continue
        client.post("/priorities/reset", {"submitter": user})
        if use.name == "delete":
            client.post("/priorities", {"submitter": user, "factor": None, "floor": None, "ceiling": None})
            print_stdout(f"The accountant record named {user} was deleted")
        else:
            outcome = f"of {user} was reset" if user else "was reset for all users"
            print_stdout(f"The accumulated usage {outcome}")
    return bool(edits)


def _show(client: Client, arguments: Arguments) -> None:
    found = client.get("/priorities")
    now = time.time()
    users = []
    for user in found["users"]:
        name = f"{user['name']}@{client.pool['uid_domain']}"
        recent = user["in_use"] or now - (user["last_used_at"] or 0) < _DAY or "allusers" in arguments
        if {name, user["name"]} & set(arguments.words) or (recent and not arguments.words):
            users.append(user | {"name": name})
    if output_flags.is_custom(arguments):
        groups = [] if arguments.words or len(found["groups"]) == 1 else found["groups"]
        ads = [*map(_group_ad, groups), *map(_user_ad, users)]
        output_flags.print_custom(
            arguments, fetch_from(matching(ads, all_of(arguments.expressions("constraint"))))
        )
        return
    print_stdout(f"Last Priority Update: {format_time(now)}")
    if "quotas" in arguments:
        figures = ("quota", "allotted", "used", "demand")
        headings = [("", "Group Name"), ("Subtree", "Quota"), ("", "Allotted"), ("Wghted", "In Use")]
        rows = [[group["name"], *(f"{group[name]:.2f}" for name in figures)] for group in found["groups"]]
        output_flags.print_lines(_table([*headings, ("Weighted", "Requested")], rows))
        return
    chosen = {column for flag, columns in _VIEWS.items() if flag in arguments for column in columns}
    columns = [column for column in _HEADINGS if column in (chosen or _DEFAULT_COLUMNS)]
    rows = []
    for user in users:
        cells = _cells(user, now)
        rows.append([one_line(user["name"]), *(cells[column] for column in columns)])
    totals = {
        "in_use": f"{sum(user['in_use'] for user in users):g}",
        "hours": f"{sum(user['weighted_seconds'] for user in users) / 3600:.2f}",
    }
    foot = [f"Number of users: {len(users)}", *(totals.get(column, "") for column in columns)]
    output_flags.print_lines(
        _table([("", "User Name"), *(_HEADINGS[column] for column in columns)], rows, foot)
    )


def _cells(user: Any, now: float) -> dict[str, str]:
    hours, minutes = divmod(int(now - (user["last_used_at"] or now)) // 60, 60)
    since = f"{hours // 24}+{hours % 24:02}:{minutes:02}" if user["last_used_at"] else "???"
    return {name: f"{user[name]:.2f}" for name in ("effective", "real", "factor")} | {
        "in_use": f"{user['in_use']:g}",
        "hours": f"{user['weighted_seconds'] / 3600:.2f}",
        "first": format_time(user["first_used_at"]),
        "last": format_time(user["last_used_at"]),
        "since": "<now>" if user["in_use"] else since,
        "floor": f"{user['floor']:g}" if user["floor"] else "",
        "ceiling": "" if user["ceiling"] is None else f"{user['ceiling']:g}",
    }


def _table(headings: list[tuple[str, str]], rows: list[list[str]], *foot: list[str]) -> Iterator[str]:
    head = [list(line) for line in zip(*headings, strict=True)]
    widths = [max(map(len, column)) for column in zip(*head, *rows, *foot, strict=True)]
    rule = ["-" * width for width in widths]
    for name, *cells in (*head, rule, *rows, rule, *foot):
        padded = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield " ".join([name.ljust(widths[0]), *padded]).rstrip()


def _user_ad(user: Any) -> dict[str, str | float]:
    return {
        "Name": user["name"],
        "IsAccountingGroup": False,
        "AccountingGroup": user["group"],
        "Priority": float(user["effective"]),
        "PriorityFactor": float(user["factor"]),
        "WeightedResourcesUsed": float(user["in_use"]),
        "ResourcesUsed": user["jobs"],
        "WeightedAccumulatedUsage": float(user["weighted_seconds"]),
        "BeginUsageTime": int(user["first_used_at"] or 0),
        "LastUsageTime": int(user["last_used_at"] or 0),
        "Floor": int(user["floor"]),
        "Ceiling": -1 if user["ceiling"] is None else int(user["ceiling"]),
    }


def _group_ad(group: Any) -> dict[str, str | float]:
    return {
        "Name": group["name"],
        "IsAccountingGroup": True,
        "AccountingGroup": group["name"],
        "SubtreeQuota": float(group["quota"]),
        "EffectiveQuota": float(group["quota"]),
        "WeightedResourcesUsed": float(group["used"]),
        "Requested": float(group["demand"]),
    }
