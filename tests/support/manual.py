"""Reads the manual's pages, and does what their code blocks tell a reader to do."""

import re
from typing import NamedTuple

from benchmarks.pools import until
from tests.support.paths import ROOT

_BLOCK = re.compile(
    r"(?:as\s`(?P<file>[\w.]+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```", re.MULTILINE | re.DOTALL
)


class Block(NamedTuple):
    file: str | None  # the name under which the page says to save it
    language: str
    text: str


def all_blocks(page):
    return [Block(**found.groupdict()) for found in _BLOCK.finditer((ROOT / page).read_text())]


def blocks(page, language):
    found = [block.text for block in all_blocks(page) if block.language == language]
    assert found, f"{page} has no {language} block"
    return found


def shows(printed, promised):
    """Whether the promised lines were printed in order, perhaps among others. `...` stands for any text."""
    lines = iter(printed.splitlines())
    patterns = [re.escape(line).replace(re.escape("..."), ".*") for line in promised.splitlines()]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def follow(guide, pool, folder):
    """Save a guide's files and run its commands, in order. Returns what each block of commands printed.

    A `text` block is what the commands before it must print. A reader may look at a file before the job has
    written it, so a lone `cat` is repeated until it shows that.
    """
    outputs = []
    commands = ""

    def run():
        return pool.run("bash", "-ec", commands, cwd=folder, check=not _only_looks(commands)).stdout

    def shows_on_another_look(promised):
        outputs[-1] = run()
        return shows(outputs[-1], promised)

    for block in guide:
        if block.file:
            (folder / block.file).write_text(block.text)
        elif block.language == "sh":
            commands = block.text
            outputs.append(run())
        else:
            assert block.language == "text", f"The guide does not say what to do with:\n{block.text}"
            if _only_looks(commands):
                until(lambda promised=block.text: shows_on_another_look(promised))
            assert shows(outputs[-1], block.text), f"Promised:\n{block.text}\nPrinted:\n{outputs[-1]}"
    return outputs


def _only_looks(commands):
    return re.fullmatch(r"cat \S+\n", commands)
