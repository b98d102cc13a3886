"""The two commands whose values are lists of pairs. The submitter and the server both read them."""

from __future__ import annotations

import re

from caraway.errors import BadInput
from caraway.language.strings import words

_REMAP = re.compile(r"((?:\\.|[^\\=;])*+)=((?:\\.|[^\\;])*+)")


def parse_remaps(text: str) -> dict[str, str]:
    """transfer_output_remaps is `name = target; ...`, where a backslash escapes `;`, `=` or itself."""
    remaps = {}
    for entry in re.split(r"(?<!\\);", text) if text else ():
        if remap := _REMAP.fullmatch(entry):
            name, target = map(_unescaped, remap.groups())
            remaps[name.rstrip("/")] = target
    return remaps


def _unescaped(text: str) -> str:
    return re.sub(r"\\([;=\\])", r"\1", text.strip())


def parse_plugins(text: str) -> dict[str, str]:
    """transfer_plugins is `scheme, scheme = program; ...`. Returns the program for each scheme."""
    plugins: dict[str, str] = {}
    for entry in filter(str.strip, text.split(";")):
        schemes, _, program = map(str.strip, entry.partition("="))
        if not (words(schemes) and program):
            raise BadInput("Each plugin is given as SCHEME = PROGRAM, with a semicolon before the next.")
        plugins |= dict.fromkeys(words(schemes.lower()), program)
    return plugins
