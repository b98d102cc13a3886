"""Access to the submitter's machine: the files, commands and environment that a description may ask for."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from caraway.errors import BadInput
from caraway.language.arguments import written_arguments
from caraway.language.prose import excerpt
from caraway.language.text_files import OPENER, read_text, stream_text


class LocalSide(NamedTuple):
    """The submit folder and the submitter's environment. Text that was sent to the server has none."""

    directory: str
    environment: Mapping[str, str]

    def output_of(self, command: str) -> str:
        """Run a command, with no shell, in the submit folder."""
        import subprocess

        words = written_arguments(command.strip())
        shown = excerpt(command.strip())
        if not words:
            raise BadInput("No command is named.")
        in_submit_folder = os.path.join(self.directory, words[0])
        if os.path.isfile(in_submit_folder) and os.access(in_submit_folder, os.X_OK):
            words[0] = in_submit_folder
        try:
            process = subprocess.Popen(
                words,
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
        except OSError as error:
            raise BadInput(f"Cannot run {shown}: {error.strerror}.") from None
        with process:  # closes the pipe, which ends a command that writes past the limit
            assert process.stdout
            text = stream_text(process.stdout, f"the output of {shown}")
        if process.returncode:
            raise BadInput(f"{shown} failed with status {process.returncode}.")
        return text

    def cached_output_of(self, command: str, cache: str | None) -> str:
        """For `include command into FILE`, which runs the command only while there is no such file."""
        if cache is None:
            return self.output_of(command)
        path = os.path.join(self.directory, cache)
        if not os.path.exists(path):
            text = self.output_of(command)
            try:
                with open(path, "w", encoding="utf-8", opener=OPENER.get()) as stream:
                    stream.write(text)
            except OSError as error:
                raise BadInput(f"Cannot write {excerpt(cache)}: {error.strerror}.") from None
        return read_text(cache, self.directory)

    def matching(self, patterns: list[str], kind: str) -> list[str]:
        """The paths for `queue matching`, in the order of the patterns, each once.

        `kind` is "files", "dirs" or anything else for both. Folders end in a slash, as in HTCondor.
        """
        import glob

        found: dict[str, None] = {}
        for pattern in patterns:
            for path in sorted(glob.glob(pattern, root_dir=self.directory)):
                folder = os.path.isdir(os.path.join(self.directory, path))
                if kind != ("files" if folder else "dirs"):
                    found[os.path.join(path, "") if folder else path] = None
        return list(found)


def matching_among(names: Collection[str], patterns: list[str], kind: str) -> list[str]:
    """Like `LocalSide.matching`, but among the names of uploaded files rather than in a folder."""
    from fnmatch import fnmatchcase

    folders = {name[: slash.end()] for name in names for slash in re.finditer("/", name)}
    candidates = list(names) if kind != "dirs" else []
    if kind != "files":
        candidates += folders
    paths = sorted(candidates)
    known = set(paths)
    found: dict[str, None] = {}
    patterns = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]
    wildcards = {pattern for pattern in patterns if re.search(r"[*?[]", pattern)}
    if len(wildcards) > 1000 or sum(map(len, wildcards)) * len(paths) > 50_000_000:
        raise BadInput("queue matching has too many patterns for this many uploaded files.")

    def matches(path: str, part_patterns: list[str]) -> bool:
        parts = path.rstrip("/").split("/")
        return len(parts) == len(part_patterns) and all(
            fnmatchcase(part, part_pattern) and (part_pattern.startswith(".") or not part.startswith("."))
            for part, part_pattern in zip(parts, part_patterns, strict=True)
        )

    for pattern in dict.fromkeys(patterns):
        if pattern in wildcards:
            part_patterns = pattern.split("/")
            found |= dict.fromkeys(path for path in paths if matches(path, part_patterns))
        else:
            found |= dict.fromkeys(known & {pattern, f"{pattern}/"})
    return list(found)


def needs_local(local: LocalSide | None, feature: str) -> LocalSide:
    """Return `local`, or refuse the named feature if there is none."""
    if local is None:
        raise BadInput(
            f"{feature} needs the submitter's files or environment, so it works only with condor_submit."
        )
    return local
