"""condor_qedit and condor_prio"""

from __future__ import annotations

from caraway.cli.commands.actions import post_action
from caraway.cli.flags import Arguments, Flag, is_integer, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import (
    CONSTRAINT,
    POOL_FLAGS,
    Selection,
    check_all,
    client_for,
    is_job_id,
    select_to_change,
)
from caraway.errors import BadInput, Conflict
from caraway.language import strings
from caraway.language.old_strings import from_old
from caraway.language.values import quote

QEDIT_USAGE = """condor_qedit [FLAG...] {CLUSTER | CLUSTER.PROC | OWNER}... {NAME VALUE | NAME=VALUE}...
Sets attributes of queued jobs. A value is an expression, so a string needs quotes: Note '"checked"'."""
QEDIT_FLAGS = (
    CONSTRAINT,
    Flag("o|wner OWNER", "Only this user's jobs"),
    Flag("j|obids IDS", "These jobs and clusters, with commas between them"),
    Flag("e|dits FILE", "Read NAME = VALUE lines from the file, or - for standard input"),
    *POOL_FLAGS,
)
PRIO_USAGE = """condor_prio {-p PRIORITY | +CHANGE | -CHANGE} {CLUSTER | CLUSTER.PROC | OWNER | -all}...
Of one user's jobs, those with the higher priority start first."""
PRIO_FLAGS = (Flag("p|riority PRIORITY", "Set the priority"), Flag("a|ll", "All your jobs"), *POOL_FLAGS)


def qedit(argv: list[str]) -> int:
    arguments = parse(argv, QEDIT_USAGE, QEDIT_FLAGS)
    words = list(arguments.words)
    selection = _take_selection(arguments, words)
    from_files = [line for file in arguments.values("edits") for line in _read_edit_lines(file)]
    attributes = _parse_edits(words + from_files)
    _, changed, skipped = post_action(client_for(arguments), "edit", selection | {"attributes": attributes})
    if not changed:
        causes = "; ".join(cause.rstrip(".") for cause in skipped)
        raise Conflict(f"No attributes were set: {causes or 'no job in the queue matches'}.")
    for name in sorted(attributes, key=str.lower):
        print_stdout(f'Set attribute "{name}" for {changed} matching jobs.')
    for cause, count in skipped.items():
        print_stderr(f"{count} job(s) left as they were: {cause}")
    return 0


def _take_selection(arguments: Arguments, words: list[str]) -> Selection:
    """Remove the leading words that name jobs, and return their selection. An owner narrows the ids."""
    named = strings.words(" ".join(arguments.values("jobids")))
    if arguments.values("jobids") and not (named and all(map(is_job_id, named))):
        raise BadInput("-jobids takes ids such as 5.0, or clusters such as 5, with commas between them.")
    owners = arguments.values("owner")
    selecting = [use for use in arguments.uses if use.name in ("constraint", "owner", "jobids")]
    # As in `condor_qedit ada -constraint ...`, a lone name before the first selecting flag is an owner
    if selecting and selecting[0].words_before == 1 and not is_job_id(words[0]) and "=" not in words[0]:
        owners.append(words.pop(0))
    constraints = arguments.expressions("constraint") + [f"Owner == {quote(owner)}" for owner in owners]
    while words and is_job_id(words[0]):
        named.append(words.pop(0))
    if not named and not constraints:
        if not words:
            raise BadInput("Name the jobs to edit, then each attribute and its value.")
        named.append(words.pop(0))
    return select_to_change(named, constraints)


def _read_edit_lines(file: str) -> list[str]:
    from caraway.language.text_files import read_text

    lines = [line for line in map(str.strip, read_text(file).splitlines()) if line and line[0] != "#"]
    if bad_line := next((line for line in lines if "=" not in line), None):
        raise BadInput(f"{file}: expected NAME = VALUE, and found: {bad_line[:80]}")
    return lines


def _parse_edits(words: list[str]) -> dict[str, str]:
    edits = {}
    remaining = iter(words)
    for word in remaining:
        name, equals, attached = word.partition("=")
        value = attached if equals else next(remaining, "")
        if not value.strip():
            raise BadInput(f"{name} needs a value.")
        edits[name.strip()] = from_old(value.strip())
    if not edits:
        raise BadInput("Give at least one attribute and its value, after the jobs to edit.")
    return edits


def prio(argv: list[str]) -> int:
    arguments = parse(argv, PRIO_USAGE, PRIO_FLAGS)
    steps = [word for word in arguments.words if word.startswith(("+", "-")) and is_integer(word)]
    named = [word for word in arguments.words if word not in steps]
    arguments.words = named
    check_all(arguments)
    if len(steps) + ("priority" in arguments) != 1:
        raise BadInput("Give one new priority with -p, or one change such as +5 or -5.")
    if not named and "all" not in arguments:
        raise BadInput("You did not specify any jobs. Give ids, an owner or -all.")
    change = {"add": int(steps[0])} if steps else {"set": arguments.integer("priority")}
    _, changed, skipped = post_action(
        client_for(arguments), "priority", select_to_change(named) | change | {"mine": not named}
    )
    if not changed:  # HTCondor's exits with 0 here too
        print_stderr(f"No priority was changed: {'; '.join(skipped) or 'no job in the queue matches'}.")
    return 0
