"""The output flags that condor_q, condor_history and condor_status share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from caraway.cli.flags import Arguments, Flag
from caraway.cli.output import print_stdout
from caraway.cli.value_text import format_value, style_for
from caraway.errors import BadInput
from caraway.language.old_strings import from_old
from caraway.language.strings import words
from caraway.language.values import Ad

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Row = list[Any]
    Fetch = Callable[[list[str] | None, bool], Iterable[Row]]
    """`fetch(columns, raw)` gives rows: a job's id or a slot's name, and then the value of each column.

    If `columns` is None, a row has the whole ad instead. With `raw`, values are unevaluated source text.
    """

NOTATIONS = ("long", "new", "json", "jsonl", "xml")
FLAGS = (
    Flag("l|ong", "Show whole ads; -long:json, -long:xml and -long:new choose a notation"),
    Flag("js|on", "Show whole ads as JSON"),
    Flag("jsonl", "Show whole ads as JSON, one on each line"),
    Flag("x|ml", "Show whole ads as XML"),
    Flag("at|tributes A,B", "Show only these attributes of whole ads"),
    Flag(
        "autof|ormat,af EXPR...",
        "Show the values of these attributes or expressions. Letters after -af: add\n"
        "j job id, h headings, l labels, r source text, V quotes, T durations, Y dates,\n"
        "and between values , commas, t tabs, n new lines; g parts ads by a blank line",
    ),
    Flag("f|ormat PATTERN EXPR", "Show a value through a printf pattern"),
    Flag("lim|it,match COUNT", "Show no more than this many"),
    Flag("w|ide", "Accepted; lines are cut only by -wide:WIDTH"),
)


def print_custom(arguments: Arguments, fetch: Fetch, keys: Sequence[str] = ()) -> bool:
    """Print what the output flags ask for, or return False if they leave it to the command's own table.

    When -af is given with a notation such as -json, it chooses the attributes, and `keys` are added to them.
    """
    notation = notation_of(arguments)
    if notation and "format" not in arguments:
        from caraway.cli.ad_text import WRITERS

        print_lines(WRITERS[notation](_ads(arguments, fetch, keys)))
    elif "autoformat" in arguments or "format" in arguments:
        _print_columns(arguments, fetch)
    else:
        return False
    return True


def is_custom(arguments: Arguments) -> bool:
    """Whether the output flags replace the command's own table."""
    return any(name in arguments for name in ("autoformat", "format", *NOTATIONS))


def notation_of(arguments: Arguments) -> str | None:
    """The notation asked for, if any. Any other overrides plain -long."""
    named = [use.modifier or use.name for use in arguments.uses if use.name in NOTATIONS]
    if unknown := set(named) - set(NOTATIONS):
        raise BadInput(f"There is no notation {unknown.pop()!r}. There are {', '.join(NOTATIONS)}.")
    if not named:
        return None
    return next((name for name in named if name != "long"), "long")


def print_lines(lines: Iterable[str]) -> None:
    lines = iter(lines)
    while batch := list(islice(lines, 500)):
        print_stdout("\n".join(batch))


def print_table(arguments: Arguments, heading: str, lines: Iterable[str]) -> None:
    """Print the heading only with the first row, so a failed query never looks like an empty table."""
    lines = iter(lines)
    lines = chain(heading.split("\n"), list(islice(lines, 1)), lines)
    width = arguments.modifier("wide")
    print_lines((line[: int(width)] for line in lines) if width.isdecimal() else lines)


def _ads(arguments: Arguments, fetch: Fetch, keys: Sequence[str]) -> Iterator[Ad]:
    names = words(" ".join(arguments.values("attributes")))
    if chosen := arguments.values("autoformat"):
        names = [*{name.lower(): name for name in (*names, *chosen, *keys)}.values()]
    for _, *values in fetch(names or None, True):
        if names:
            yield {
                name: text
                for name, text in zip(names, values, strict=True)
                if text not in (None, "undefined")
            }
        else:
            yield values[0]


def _print_columns(arguments: Arguments, fetch: Fetch) -> None:
    modifiers = arguments.modifier("autoformat")
    patterns = arguments.values("format")
    names = arguments.values("autoformat")
    rows = fetch([from_old(text) for text in patterns[1::2] + names], "r" in modifiers)
    styles = [
        style_for(use.modifier) for use in arguments.uses if use.name == "autoformat" for _ in use.values
    ]
    if "j" in modifiers:
        names = ["ID", *names]
        styles = [str, *styles]
    if not patterns:
        print_lines(_autoformat(names, styles, modifiers, rows))
        return
    from caraway.cli.printf import printer_for

    printers = [printer_for(pattern) for pattern in patterns[::2]]
    for key, *values in rows:
        sys.stdout.write("".join(printer(value) for printer, value in zip(printers, values, strict=False)))
        if names:
            print_lines(_autoformat(names, styles, modifiers, [[key, *values[len(printers) :]]]))


def _autoformat(
    names: list[str], styles: list[Callable[[object], str]], modifiers: str, rows: Iterable[Row]
) -> Iterator[str]:
    """The lines of -af. `modifiers` are the letters after its colon."""
    first = 0 if "j" in modifiers else 1  # a row's first cell is its id
    table: Iterable[Sequence[str]] = chain.from_iterable(_cells(styles, rows, first))
    if "l" in modifiers:
        table = ([f"{name} = {cell}" for name, cell in zip(names, cells, strict=True)] for cells in table)
    elif "h" in modifiers:
        table = list(table)
        if not table:
            return iter(())
        table = [names if first else [" ID", *names[1:]], *table]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        table = ([cell.ljust(width) for cell, width in zip(cells, widths, strict=True)] for cells in table)
    after = "," if "," in modifiers else ""
    if "n" in modifiers:
        after = "\n"
    before = "" if "g" in modifiers else " "
    if "t" in modifiers:
        before = "\t"
    opening = "\n" if "g" in modifiers else ""
    lines = map((after + before).join, table)
    return map(opening.__add__, lines) if opening else lines


def _cells(
    styles: list[Callable[[object], str]], rows: Iterable[Row], first: int
) -> Iterator[Iterator[Sequence[str]]]:
    """Format rows in batches, a column at a time, so that integers and text need no Python call each."""
    rows = iter(rows)
    while batch := list(islice(rows, 2000)):
        columns = list(zip(*batch, strict=True))[first:]
        texts = [
            map(str if style is format_value and set(map(type, column)) <= {int, str} else style, column)
            for style, column in zip(styles, columns, strict=True)
        ]
        yield zip(*texts, strict=True)
