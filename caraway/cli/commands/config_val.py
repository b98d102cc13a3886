"""condor_config_val"""

from __future__ import annotations

from caraway.cli.flags import Flag, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import POOL_FLAGS, client_for
from caraway.client.rest import quoted
from caraway.errors import BadInput, NotFound

USAGE = """condor_config_val [FLAG...] NAME...
Shows the pool's settings. An admin changes them in the admin site."""
FLAGS = (
    Flag("v|erbose", "Show each name with its value"),
    Flag("du|mp", "For an admin: every setting, or those whose names hold one of the words"),
    Flag("sc|hedd,st|artd,neg|otiator,col|lector,ma|ster", "Accepted; the pool has one configuration"),
    *POOL_FLAGS,
)


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if "dump" in arguments:
        for name, value in sorted(client_for(arguments).get("/configuration")["knobs"].items()):
            if any(word.upper() in name.upper() for word in arguments.words or [""]):
                print_stdout(f"{name} = {value}")
        return 0
    if not arguments.words:
        raise BadInput("Name the settings to show.")
    client = client_for(arguments)
    missing = False
    for name in arguments.words:
        try:
            value = client.get(f"/config/{quoted(name)}")["value"]
        except NotFound:
            print_stderr(f"Not defined: {name}")
            missing = True
        else:
            print_stdout(f"{name} = {value}" if "verbose" in arguments else str(value))
    return int(missing)
