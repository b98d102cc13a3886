"""Makes `icontains` and `iexact` ignore the case of every letter.

SQLite, and PostgreSQL in the C locale, fold only ASCII. So other text is matched by a regular expression.
"""

from __future__ import annotations

import re
from typing import Any

from django.db import models
from django.db.models import lookups


def _in_any_case(character: str) -> str:
    cases = {character, character.lower(), character.upper(), character.upper().lower()}
    return f"(?:{'|'.join(map(re.escape, sorted(cases)))})"


class _AnyCase(lookups.BuiltinLookup):  # type: ignore[type-arg]  # not generic until the settings are loaded
    pattern = "{}"

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        if not isinstance(self.rhs, str) or self.rhs.isascii():
            return super().as_sql(compiler, connection)
        letters = "".join(map(_in_any_case, self.rhs))
        return compiler.compile(lookups.Regex(self.lhs, self.pattern.format(letters)))


class _Contains(_AnyCase, lookups.IContains):
    pass


class _Exact(_AnyCase, lookups.IExact):  # type: ignore[type-arg]
    pattern = "^{}$"


def register_lookups() -> None:
    for field in (models.CharField, models.TextField):
        field.register_lookup(_Contains)
        field.register_lookup(_Exact)
