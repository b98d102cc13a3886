"""HTCondor's two syntaxes for a job's arguments and environment.

The old one (attributes Args and Env) has no quoting. In the new one (Arguments and Environment) apostrophes
group words, and a submit file puts the whole between double quotes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from caraway.errors import BadInput

_BLANKS = " \t\r\n"
_BARE_WORD = re.compile(r"[^ \t\r\n]+")
_WORD = re.compile(r"(?>(?:[^ \t\r\n']++|'(?:[^']++|'')*+')+)")
_GROUP = re.compile(r"'((?:[^']++|'')*+)'")
_SPECIAL = re.compile(r"[ \t\r\n']+")
_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_BARE_QUOTE = re.compile(r'(?<!\\)"')


def split_old(text: str) -> list[str]:
    """Split arguments in the old syntax: at white space, with no quoting."""
    return _BARE_WORD.findall(text)


def split_new(text: str) -> list[str]:
    """Split arguments in the new syntax, where single quotes group words."""
    if "'" not in text:
        return split_old(text)
    if text.count("'") % 2:
        raise BadInput("a single quote (') is never closed; inside single quotes, write '' for an apostrophe")
    return [_GROUP.sub(lambda group: group[1].replace("''", "'"), word) for word in _WORD.findall(text)]


def _single_quoted(special: re.Match[str]) -> str:
    return "'" + special[0].replace("'", "''") + "'"


def join_new(words: Iterable[str]) -> str:
    """The inverse of `split_new`."""
    return " ".join([_SPECIAL.sub(_single_quoted, word) or "''" for word in words])


def unquoted(value: str) -> str:
    """The text between the double quotes of a submit file's value in the new syntax."""
    match = _QUOTED.match(value)
    if not match:
        raise BadInput('the opening double quote is never closed; write "" for a double quote inside it')
    if value[match.end() :].strip(_BLANKS):
        raise BadInput('text follows the closing double quote; write "" for a double quote inside it')
    return match[1].replace('""', '"')


def written_arguments(value: str) -> list[str]:
    """The words of an `arguments =` line, in either syntax."""
    if value.startswith('"'):
        return split_new(unquoted(value))
    if '"' in value and _BARE_QUOTE.search(value):
        raise BadInput(
            "a double quote cannot group words here. Put the whole value in double quotes and group with "
            """single ones, as in "--title 'two words'", or write \\" for a literal double quote"""
        )
    return split_old(value.replace('\\"', '"'))


def _parse_variables(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not (name and equals):
            raise BadInput(f"{entry[:80]!r} is not of the form NAME=value")
        variables[name] = value
    return variables


def _parse_old_variables(text: str) -> dict[str, str]:
    return _parse_variables(filter(None, (entry.lstrip(_BLANKS) for entry in re.split("[;\n]", text))))


def written_environment(value: str) -> dict[str, str]:
    """The variables of an `environment =` line, in either syntax."""
    if value.startswith('"'):
        return _parse_variables(split_new(unquoted(value)))
    return _parse_old_variables(value)


def quoted_environment(variables: Mapping[str, str]) -> str:
    """The value of an `environment =` line that sets these variables."""
    return '"' + environment_text(variables).replace('"', '""') + '"'


def environment_text(variables: Mapping[str, str]) -> str:
    """The value of the Environment attribute."""
    return join_new(f"{name}={variables[name]}" for name in sorted(variables))


def job_arguments(args_v1: str | None, arguments_v2: str | None) -> list[str]:
    """The words that the process gets, from the job's Args and Arguments attributes."""
    return split_new(arguments_v2) if arguments_v2 else split_old(args_v1 or "")


def job_environment(env_v1: str | None, environment_v2: str | None) -> dict[str, str]:
    """The variables that the process gets, from the job's Env and Environment attributes."""
    if environment_v2:
        return _parse_variables(split_new(environment_v2))
    return _parse_old_variables(env_v1 or "")


def join_arguments(words: list[str]) -> str:
    """The value of an `arguments =` line that gives these words. Pass it through `literal_text` as well."""
    return '"' + join_new(words).replace('"', '""') + '"'
