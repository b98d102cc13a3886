"""Characters that word processors and web pages put into text, and that cannot be told from plain ones."""

from __future__ import annotations

import re

from caraway.errors import BadInput

_SPACES = "\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_UNSEEN = "\xad\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
_DASHES = "\u2010-\u2015\u2212"
_CURLY_QUOTES = "\u2018-\u201f"
_ADVICE = {
    _SPACES: "type an ordinary space instead",
    _UNSEEN: "it cannot be seen, so type that part again",
    _DASHES: "type a hyphen (-) instead",
    _CURLY_QUOTES: 'type a straight one (") instead',
}
INVISIBLE = f"[{_SPACES}{_UNSEEN}]"
UNSEEN = f"[{_UNSEEN}]"
LOOKALIKE = f"[{_SPACES}{_UNSEEN}{_DASHES}{_CURLY_QUOTES}]"
CURLY_QUOTE = rf"(?!(?<=\w)\u2019)[{_CURLY_QUOTES}]"
"""Matches a curly quote, but not the apostrophe that follows a letter in prose."""
_QUOTED = r'\\[\\"]|"(?>(?:[^"\\]+|\\.)*)"'


def described(character: str) -> str:
    """The character's name and what to type instead, to complete a message that begins "It holds"."""
    import unicodedata

    advice = next((text for kind, text in _ADVICE.items() if re.match(f"[{kind}]", character)), "")
    name = unicodedata.name(character, "control character").lower().replace("zero width", "zero-width")
    if re.match(f"[{_CURLY_QUOTES}]", character):
        name = "curly quote"
    shown = character if character.isprintable() else f"U+{ord(character):04X}"
    article = "an" if name[0] in "aeiou" else "a"
    return f"{article} {name} ({shown}); {advice or 'that can stand only inside double quotes'}"


def refuse_lookalikes(text: str, subject: str, pattern: str = INVISIBLE) -> None:
    """Raise BadInput for the first match of `pattern` outside double quotes. `subject` names the text."""
    if text.isascii():
        return
    for found in re.finditer(f"{_QUOTED}|({pattern})", text):
        if found[1]:
            after = text[max(0, found.start() - 20) : found.start()].rpartition("\n")[2].lstrip()
            where = f'After "{after}"' if after else "At its start"
            raise BadInput(f"{where}, {subject} holds {described(found[1])}.")
