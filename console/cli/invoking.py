"""Command lines that run this Python and this copy of Caraway, whatever the working directory holds."""

import sys
from collections.abc import Sequence
from pathlib import Path


def program(call: str, paths: Sequence[str] = ()) -> str:
    """For `python -c`: it makes a call to `launch` or `main`. `paths` are searched as well."""
    search = [str(Path(__file__).resolve().parents[2]), *paths]
    return f"import sys; sys.path += {search!r}; from console.cli.main import launch, main; {call}"


def caraway(*arguments: str, paths: Sequence[str] = ()) -> list[str]:
    return [sys.executable, "-P", "-c", program("sys.exit(main())", paths), *arguments]
