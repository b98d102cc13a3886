"""condor_status"""

from __future__ import annotations

import re
from collections.abc import Iterator

from caraway.cli import output_flags, slot_tables
from caraway.cli.flags import Arguments, Flag, parse
from caraway.cli.selection import CONSTRAINT, POOL_FLAGS, all_of, client_for, limit_of
from caraway.client.rest import Client
from caraway.language.values import quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from caraway.cli.output_flags import Row

USAGE = """condor_status [FLAG...] [MACHINE | SLOT]...
Lists the pool's slots."""
FLAGS = (
    Flag("cl|aimed,r|un", "Slots that run a job, with its owner"),
    Flag("com|pact", "One row for each machine"),
    CONSTRAINT,
    Flag("av|ailable", "Slots that can take a job"),
    Flag("gp|us", "Slots that have GPUs"),
    Flag("sc|hedd", "The queue, with its totals"),
    Flag("subm|itters", "Users who have jobs in the queue"),
    Flag("start|d,sl|ot,an|y", "Slots (the default)"),
    Flag("so|rt EXPR", "Order by this value, and then by name"),
    Flag("t|otals", "Only the totals"),
    *output_flags.FLAGS,
    *POOL_FLAGS,
)
FLAG_CONSTRAINTS = {
    "claimed": 'State == "Claimed"',
    "available": 'State == "Unclaimed" && Cpus > 0 && Memory > 0',
    "gpus": "TotalSlotGPUs > 0 || GPUs > 0",
}


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    client = client_for(arguments)
    terms = arguments.expressions("constraint") + [
        term for flag, term in FLAG_CONSTRAINTS.items() if flag in arguments
    ]
    if arguments.words:
        terms.append(" || ".join(map(_name_constraint, arguments.words)))
    constraint = all_of(terms)
    if "schedd" in arguments or "submitters" in arguments:
        from caraway.cli.queue_ads import print_queue_ads

        print_queue_ads(client, arguments, constraint)
        return 0

    def fetch(columns: list[str] | None, raw: bool = False) -> Iterator[Row]:
        return _slots(client, arguments, {"constraint": constraint, "columns": columns, "raw": raw})

    if not output_flags.print_custom(arguments, fetch):
        names = slot_tables.COLUMNS
        if slots := [dict(zip(["Name", *names], row, strict=True)) for row in fetch(names)]:
            view = next((flag for flag in ("totals", "compact", "claimed") if flag in arguments), "slots")
            output_flags.print_lines(slot_tables.lines(view, slots))
    return 0


def _name_constraint(name: str) -> str:
    return f'Name == {quote(name)} || Machine == {quote(name)} || split(Machine, ".")[0] == {quote(name)}'


def _slots(client: Client, arguments: Arguments, query: dict[str, object]) -> Iterator[Row]:
    rows = sorted(client.rows("/slots/query", query), key=lambda row: _natural_key(row[0]))
    if keys := [key for key in arguments.expressions("sort") if key != "no"]:
        found = client.rows("/slots/query", query | {"columns": keys, "raw": False})
        ranks = {name: [_value_key(value) for value in values] for name, *values in found}
        rows.sort(key=lambda row: ranks.get(row[0], []))
    return iter(rows[: limit_of(arguments)])


def _natural_key(name: str) -> list[str]:
    """A sort key for a slot's name: by machine, and slot2 before slot10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(12), part) for part in reversed(name.split("@", 1))]


def _value_key(value: object) -> tuple[float, str]:
    """A sort key for -sort: numbers first, then everything else as text."""
    return (value, "") if isinstance(value, int | float) else (float("inf"), str(value).lower())
