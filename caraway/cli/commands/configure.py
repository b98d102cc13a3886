"""caraway configure"""

from __future__ import annotations

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.client.rest import connect
from caraway.errors import BadInput
from caraway.language.text_files import read_text

USAGE = """caraway configure [FLAG...] [NAME=VALUE...]
For admins: changes the running pool's configuration, and prints the difference. Alone, prints all of it."""
FLAGS = (
    Flag("f|ile FILE", "Take the settings from a file in HTCondor's syntax; - is standard input"),
    Flag("r|eplace", "With -file: take out everything that the file does not set"),
    Flag("u|nset NAME", "Take a setting out"),
    Flag("d|ry-run", "Change nothing"),
)


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    knobs = dict.fromkeys(arguments.values("unset")) | dict(map(_setting, arguments.words))
    file = arguments.value("file")
    common = {"dry_run": "dry-run" in arguments}
    if (file and knobs) or ("replace" in arguments and not file):
        raise BadInput("Give either -file, with or without -replace, or single settings.")
    client = connect()
    if file:
        body = {"text": read_text(file), "replace": "replace" in arguments}
        outcome = client.post("/configuration/import", common | body)
    elif knobs:
        outcome = client.call("PATCH", "/configuration", common | {"knobs": knobs})
    else:
        print_stdout(client.get("/configuration")["text"].rstrip())
        return 0
    print_stdout(outcome["diff"].rstrip() or "Nothing differs.")
    for warning in outcome["warnings"]:
        print_stderr(f"WARNING: {warning}")
    if outcome["ignored"]:
        print_stderr(f"WARNING: these have no effect here: {', '.join(outcome['ignored'])}")
    return 0


def _setting(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise BadInput(f"{word!r} is not NAME=VALUE. A file is given with -file.")
    return name.strip(), value.strip()
