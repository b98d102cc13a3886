"""Command lines that run this Python and this copy of Caraway, whatever is on the user's PYTHONPATH."""

import sys
from collections.abc import Sequence
from pathlib import Path


def program(code: str, paths: Sequence[str] = ()) -> str:
    """A program for `python -c` that runs the code with Caraway and `paths` added to sys.path."""
    search = [str(Path(__file__).resolve().parents[2]), *paths]
    return f"import sys; sys.path += {search!r}; {code}"


def caraway(*arguments: str, paths: Sequence[str] = ()) -> list[str]:
    """The command line that runs `caraway ARGUMENTS` in a new process."""
    code = "from caraway_entry import main; sys.exit(main())"
    return [sys.executable, "-P", "-c", program(code, paths), *arguments]
