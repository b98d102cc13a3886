"""The queue statement: `queue [count] [variables] [in | from | matching] [slice] [items]`."""

from __future__ import annotations

import re
from collections.abc import Collection

from caraway.errors import BadInput
from caraway.language.lookalikes import LOOKALIKE, refuse_lookalikes
from caraway.language.prose import excerpt
from caraway.language.submit.description import Setting, Statement, check_count
from caraway.language.submit.limits import MAX_VARIABLES
from caraway.language.submit.lines import Lines
from caraway.language.submit.local import LocalSide, matching_among, needs_local
from caraway.language.submit.macro_functions import number
from caraway.language.text_files import check_file_name, read_text, split_lines

_KEYWORD = re.compile(r"(?<!\S)(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_OPTION = re.compile(r"(files|dirs|any|table)(?![^\s(\[])\s*", re.IGNORECASE)
_BOUND = r" *+(-?\d{1,9})? *+"
_SLICE = re.compile(rf"\[{_BOUND}(?::{_BOUND}(?::{_BOUND})?|(?=\][\s(]))\]\s*")  # [12]*.csv is a pattern
_VARIABLE = re.compile(r"\+?[A-Za-z_][\w.]*", re.ASCII)
_WORD = re.compile(r"[^\s,]+")
_BLANKS = " \t\xa0"  # the last is the no-break space of text that was pasted from a web page
_FIELD_END = re.compile(f"[,{_BLANKS}][{_BLANKS}]*")
_UNIT_SEPARATOR = "\x1f"


def fields(row: str, count: int) -> list[str]:
    """A row's value for each variable. The last takes the rest of the row."""
    if count == 1:
        return [row]
    if _UNIT_SEPARATOR in row:
        found = [field.strip() for field in row.split(_UNIT_SEPARATOR)[:count]]
    else:
        found = _FIELD_END.split(row, count - 1)
    return found + [""] * (count - len(found))


def opens_list(arguments: str) -> bool:
    """Whether the statement's items follow on lines of their own."""
    return bool(_KEYWORD.search(arguments)) and arguments.count("(") > arguments.count(")")


def statement(
    arguments: str, settings: list[Setting], lines: Lines, local: LocalSide | None, uploaded: Collection[str]
) -> Statement:
    """Parse a queue statement. `arguments` is what follows the word queue, with its macros expanded."""
    keyword = _KEYWORD.search(arguments)
    if not keyword:
        return Statement(settings, _parse_count(arguments), [], None)
    count, variables = _count_and_variables(arguments[: keyword.start()])
    form = keyword[1].lower()
    rest = arguments[keyword.end() :].strip()
    kind = ""
    option = _OPTION.match(rest)
    if option and rest[option.end() :]:
        form_of_option = "from" if option[1].lower() == "table" else "matching"
        if form == form_of_option:
            kind = option[1].lower()
            rest = rest[option.end() :]
    selection = slice(None)
    if bounds := _SLICE.match(rest):
        selection = slice(*(bound and int(bound) for bound in bounds.groups()))
        rest = rest[bounds.end() :]
        if selection.step is not None and selection.step < 1:
            raise BadInput("The step of a slice must be positive.")
    if not rest:
        raise BadInput(f"Nothing follows queue ... {form}.")
    rows = _read_rows(form, kind, rest, lines, local, uploaded)
    if kind == "table":
        variables, rows = _parse_table(variables, rows)
    if len(variables) > MAX_VARIABLES:
        raise BadInput(f"A queue statement may have at most {MAX_VARIABLES:,} variables.")
    first, _, step = selection.indices(len(rows))
    return Statement(settings, count, variables or ["Item"], rows[selection], first, step)


def _parse_count(text: str) -> int:
    try:
        count = int(number(text)) if text.strip() else 1
    except BadInput:
        refuse_lookalikes(f"queue {text}", "the line", LOOKALIKE)
        hint = " A comment needs a line of its own." if "#" in text else ""
        raise BadInput(
            f"queue {excerpt(text)}: expected a count, or variables followed by in, from or matching.{hint}"
        ) from None
    if count < 0:
        raise BadInput("The count of a queue statement cannot be negative.")
    check_count(count)
    return count


def _count_and_variables(text: str) -> tuple[int, list[str]]:
    """Split the text before in, from or matching. The names at its end are the variables."""
    words = list(_WORD.finditer(text))
    variables: list[str] = []
    while words and _VARIABLE.fullmatch(words[-1][0]):
        variables.append(words.pop()[0].replace("+", "MY."))
    return _parse_count(text[: words[-1].end()] if words else ""), variables[::-1]


def _read_rows(
    form: str, kind: str, rest: str, lines: Lines, local: LocalSide | None, uploaded: Collection[str]
) -> list[str]:
    """The statement's items, from its own text, a file, a command or the files that match."""
    if rest.startswith("("):
        rows = [rest[1:-1]] if rest.endswith(")") else [rest[1:], *lines.rows()]
    elif form != "from":
        rows = [rest]
    elif rest.endswith("|"):
        rows = split_lines(needs_local(local, "queue from a command").output_of(rest[:-1]), rest)
    else:
        directory = needs_local(local, "queue from a file").directory
        rows = split_lines(read_text(rest, directory, comment_marks=()), rest)
    if form == "from":
        return [stripped for row in rows if (stripped := row.strip(_BLANKS))]
    words = _WORD.findall(" ".join(rows))
    if form == "in":
        return words
    if uploaded:
        paths = matching_among(uploaded, words, kind)
    else:
        paths = needs_local(local, "queue matching, with no files uploaded,").matching(words, kind)
    for path in paths:
        check_file_name(path)
    return [path.replace("$", "$(DOLLAR)") for path in paths]


def _parse_table(variables: list[str], rows: list[str]) -> tuple[list[str], list[str]]:
    """Comma-separated values, whose first row names the variables unless the statement does."""
    import csv

    try:
        lines = (f"{row}\n" for row in rows)  # a quoted value keeps its line breaks
        table = [row for row in csv.reader(lines, skipinitialspace=True) if any(map(str.strip, row))]
    except csv.Error as error:
        raise BadInput(f"The table is not valid CSV: {error}.") from None
    if table and not variables:
        variables = [name.strip() for name in table.pop(0)]
        widest = max(
            (column for row in table for column, value in enumerate(row, 1) if value.strip()), default=0
        )
        has_unnamed = "" in variables[1:widest]  # pandas leaves the first column unnamed
        if has_unnamed or widest > len(variables) or not any(map(_VARIABLE.fullmatch, variables)):
            raise BadInput(
                "The table's first row must name each of its columns, with commas between them. "
                f"It is: {excerpt(','.join(variables))}"
            )
    if len(variables) == 1:
        return variables, [row[0] for row in table]
    return variables, [_UNIT_SEPARATOR.join(row) + _UNIT_SEPARATOR for row in table]
