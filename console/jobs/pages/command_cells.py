"""The Command column. What tells a job from its siblings stands out, and long shared text is folded away."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from console.common.sweeps import Comparison, Part, shortened

FITTING_LENGTH = 70  # characters that are shown whole
LONGEST_SHOWN = 160  # characters of a word, or of a part that differs
# At each end of a stretch that does not differ
WORDS_KEPT_IN_SWEEP = 2
WORDS_KEPT_ALONE = 10
_WORD = re.compile(r"\S+\s*|\s+")
_LONG_FOLDER = re.compile(r"([^\s='\"]{16,})(?=/)")
_OPTION = re.compile(r"((?<!\S)--?\w[\w-]{0,30})")
_PLAIN = "{}"
_UNBROKEN = '<span class="nowrap">{}</span>'
_DIFFERING = "<b>{}</b>"
_FOLDED = '<span class="folded">{}</span>'  # it is still there to be copied, and for a screen reader


def cell(job: Comparison) -> SafeString:
    whole = "".join(part.text for part in job.command)
    command = format_html('<code title="{}">{}</code>', whole, _marked(job.command))
    if job.node:
        return format_html('{}<div class="help">Node <b>{}</b></div>', command, job.node[:LONGEST_SHOWN])
    if job.setting:
        return format_html('{}<div class="help">{} = {}</div>', command, job.setting, _marked(job.value))
    return command


def _marked(parts: Sequence[Part]) -> SafeString:
    fits = sum(len(part.text) for part in parts) <= FITTING_LENGTH
    kept = WORDS_KEPT_IN_SWEEP if any(part.differs for part in parts) else WORDS_KEPT_ALONE
    pieces = []
    for text, differs in parts:
        if differs:
            pieces.append((_DIFFERING, shortened(text, LONGEST_SHOWN)))
        else:
            pieces += [(_PLAIN, text)] if fits else _without_middle(text, kept)
    return _joined(
        format_html(markup, text if markup == _FOLDED else _options_whole(text)) for markup, text in pieces
    )


def _options_whole(text: str) -> SafeString:
    """A browser would break the line at a hyphen, even between the two of `--seed`."""
    pieces = enumerate(_OPTION.split(text))
    return _joined(format_html(_UNBROKEN if index % 2 else _PLAIN, piece) for index, piece in pieces)


def _joined(pieces: Iterable[SafeString]) -> SafeString:
    return format_html_join("", "{}", zip(pieces))


def _without_middle(text: str, kept: int) -> list[tuple[str, str]]:
    words = _WORD.findall(text)
    if len(words) <= 2 * kept + 1:
        return _without_folders(words)
    middle = "".join(words[kept:-kept]).rstrip()
    return [*_without_folders(words[:kept]), (_FOLDED, middle), *_without_folders([" ", *words[-kept:]])]


def _without_folders(words: list[str]) -> list[tuple[str, str]]:
    text = "".join(shortened(word, LONGEST_SHOWN) for word in words)
    return [(_FOLDED if index % 2 else _PLAIN, piece) for index, piece in enumerate(_LONG_FOLDER.split(text))]
