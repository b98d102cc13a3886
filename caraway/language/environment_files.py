"""Reads what `environment_file` names: a requirements.txt, or conda's environment.yml."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from caraway.errors import BadInput
from caraway.language.environment_kinds import is_conda_file
from caraway.language.prose import excerpt
from caraway.language.requirements_files import Requirements, is_remote, read_text
from caraway.language.text_files import split_lines

MOST_YAML_BYTES = 200_000


@dataclass
class CondaPackages:
    dependencies: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)  # a local one is an absolute path
    variables: dict[str, str] = field(default_factory=dict)  # for the job


@dataclass
class Recipe:
    """All that an environment is built from."""

    pip: Requirements
    conda: CondaPackages | None = None


def read(path: str, folder: str, variables: Mapping[str, str] | None, root: str = "/") -> Recipe:
    """Raises BadInput. `folder` and `variables` are the job's. The submitter gives None for its variables."""
    pip = Requirements(folder, variables, root)
    if is_conda_file(path):
        return Recipe(pip, _conda_packages(path, pip))
    pip.add_file(path)
    return Recipe(pip)


def _conda_packages(path: str, pip: Requirements) -> CondaPackages:
    """The file's conda packages. Those of its `pip:` list are added to `pip`."""
    document = _load(path)
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        raise BadInput("It has no list named 'dependencies'.", None, path)
    conda = CondaPackages()
    for entry in document["dependencies"]:
        if isinstance(entry, dict) and list(entry) == ["pip"]:
            try:
                pip.add_lines(_texts(entry["pip"], "pip", path), path)
            except BadInput as error:  # whose line would be counted from the top of that list
                raise BadInput(error.cause, None, path) if error.file == path else error from None
        else:
            conda.dependencies += _texts([entry], "dependencies", path)
    if pip.wanted and not any(re.match(r"(.*::)?python(?![\w.-])", name) for name in conda.dependencies):
        conda.dependencies.append("python")
    for channel in _texts(document.get("channels"), "channels", path):
        is_local = channel.startswith(("/", "./", "../", "file:"))
        conda.channels.append(pip.locate(channel, path) if is_local else channel)
    for name in conda.dependencies:
        if name.startswith(("/", ".", "file:")) or (
            name.endswith((".conda", ".bz2")) and not is_remote(name)
        ):
            raise BadInput(f"Put {excerpt(name, 300)!r} in a local channel, and name that.", None, path)
    variables = document.get("variables") or {}
    if not isinstance(variables, dict) or not all(name.isidentifier() for name in variables):
        raise BadInput("'variables' must have lines such as 'NAME: value'.", None, path)
    conda.variables = dict(zip(variables, _texts([*variables.values()], "variables", path), strict=True))
    return conda


def _load(path: str) -> Any:
    text = "\n".join(line.rstrip() for line in split_lines(read_text(path, MOST_YAML_BYTES), path))
    try:
        return yaml.load(text, yaml.BaseLoader)  # every value stays a string, so 3.10 is not 3.1
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise BadInput(f"This is not YAML: {error.problem}.", line, path) from None
    except (yaml.YAMLError, RecursionError):
        raise BadInput("This is not YAML text.", None, path) from None


def _texts(entries: object, section: str, path: str) -> list[str]:
    if not entries:
        return []
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise BadInput(f"Each entry of '{section}' must be a plain line of text.", None, path)
    return entries
