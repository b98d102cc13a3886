"""Command lines that run this Python and this copy of Caraway, whatever modules the user has at hand."""

import sys
from collections.abc import Sequence
from pathlib import Path


def program(code: str, paths: Sequence[str] = ()) -> str:
    """For `python -c`: the code, with Caraway and `paths` searched as well."""
    search = [str(Path(__file__).resolve().parents[2]), *paths]
    return f"import sys; sys.path += {search!r}; {code}"


def caraway(*arguments: str, paths: Sequence[str] = ()) -> list[str]:
    code = "from caraway.__main__ import main; sys.exit(main())"
    return [sys.executable, "-P", "-c", program(code, paths), *arguments]
