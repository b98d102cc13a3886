"""One build of an environment, as the job's account. It blocks, so it runs on the run's worker thread."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from caraway.agent.accounts import Account
from caraway.agent.environments import activation, content
from caraway.agent.failures import RunFailure
from caraway.agent.runs.setup import Result, Setup
from caraway.clock import steady_time
from caraway.language.environment_files import CondaPackages, Recipe
from caraway.language.requirements_files import Line
from caraway.language.urls import without_secrets
from caraway.protocol import DEFAULT_PATH, Blame
from caraway.protocol.hold_codes import HoldCode

MOST_SECONDS = 2 * 3600
_NETWORK_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO"
    r"|CONDA_SSL_VERIFY|UV_HTTP_TIMEOUT"
)
_INDEX_VARIABLES = re.compile(
    r"UV_(DEFAULT_INDEX|INDEX|(EXTRA_)?INDEX_URL|INDEX_STRATEGY|FIND_LINKS|EXCLUDE_NEWER)"
    r"|CONDA_(CHANNEL_ALIAS|OVERRIDE_\w+)"
)
_PASSWORD_VARIABLES = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)")
_CHANNEL_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}")
_CLUTTER = re.compile("(?m)^info +libmamba.*|[\u2500-\u25ff\xd7]")  # and the lines that trees are drawn with
_OF_THE_SHELL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PS1|LC_ALL|HOME|CONDARC|NETRC|MAMBA_\w+|CONDA_(SHLVL|PROMPT_MODIFIER)"
)


def build_failure(name: str, cause: str, blame: Blame = Blame.UNSURE) -> RunFailure:
    """By default another machine is tried. It may have the file, compiler or network that this one lacks."""
    reason = f"Cannot build the environment of '{name}': {cause}"
    return RunFailure(reason, HoldCode.EnvironmentBuildFailed, 0, blame)


def index_variables(job: Mapping[str, str]) -> dict[str, str]:
    """The variables that say where packages come from: the job's own, or else the agent's."""
    chosen = {}
    for variables in (os.environ, job):
        for name in ("INDEX_URL", "EXTRA_INDEX_URL"):
            if url := variables.get(f"PIP_{name}"):
                chosen[f"UV_{name}"] = url
        chosen |= _matching(_INDEX_VARIABLES, variables)
    return chosen


def _matching(names: re.Pattern[str], variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if names.fullmatch(name)}


@dataclass
class Build:
    setup: Setup
    recipe: Recipe
    name: str  # of the environment file, as the user gave it
    programs: dict[str, str]  # the paths of those of uv, python and micromamba that it needs
    folder: str
    account: Account
    deadline: float = field(default_factory=lambda: steady_time() + MOST_SECONDS)

    @property
    def prefix(self) -> str:
        return f"{self.folder}/env"

    @property
    def work(self) -> str:
        """For downloads and temporary files, which do not count against the job's disk."""
        return f"{self.folder}/work"

    def run(self) -> None:
        with self.account.acting():
            os.makedirs(f"{self.work}/tmp")
            # Or uv would obey the first that it found in a folder above, which may be anybody's
            Path(self.work, "uv.toml").touch()
        if self.recipe.conda:
            variables = self._create_conda_environment(self.recipe.conda)
        else:
            self._uv("venv", "--no-project", "--python", self.programs["python"], self.prefix)
            variables = {"PATH": f"{self.prefix}/bin", "VIRTUAL_ENV": self.prefix}
        if self.recipe.pip.wanted:
            self._install_python_packages()
        self._execute(["sh", "-c", 'cd .. && chmod -R u+rwX "$0" && rm -rf "$0"', self.work])
        with self.account.acting():
            activation.save(self.folder, variables)

    def _create_conda_environment(self, conda: CondaPackages) -> dict[str, str]:
        """Returns the variables that activating it sets, by its packages' own scripts too."""
        file = f"{self.work}/environment.yml"
        channels = [Path(name).as_uri() if name.startswith("/") else name for name in conda.channels]
        with self.account.acting(), open(file, "x") as stream:
            json.dump({"name": "job", "channels": channels, "dependencies": conda.dependencies}, stream)
        # A link could be to a file of the user's own package cache, which sealing would take from them
        self._micromamba("create", "--yes", "--always-copy", "--file", file)
        listing = self._micromamba("run", "env", "-0")
        before = self._variables()
        after = (entry.partition("=") for entry in listing.decode(errors="replace").split("\0"))
        changed = {
            name: value
            for name, _, value in after
            if name.isidentifier() and value != before.get(name) and not _OF_THE_SHELL.fullmatch(name)
        }
        folders = dict.fromkeys(changed.get("PATH", "").split(":"))
        added = [folder for folder in folders if folder.startswith(self.prefix)] or [f"{self.prefix}/bin"]
        return changed | {"PATH": ":".join(added), "PYTHONNOUSERSITE": "1"} | conda.variables

    def _install_python_packages(self) -> None:
        pip = self.recipe.pip
        with self.account.acting():
            wanted = self._write("requirements.txt", pip.wanted)
            constraints = ["-c", self._write("constraints.txt", pip.constraints)] if pip.constraints else []
        # The environment is read-only afterwards, so Python could not keep what it compiled
        flags = ["--compile-bytecode", "--link-mode=hardlink", *pip.flags]
        self._uv(
            "pip", "install", "--python", f"{self.prefix}/bin/python", *flags, "-r", wanted, *constraints
        )

    def _write(self, name: str, lines: list[Line]) -> str:
        with open(f"{self.work}/{name}", "x", encoding="utf-8") as file:
            for number, (text, path, rest, is_package) in enumerate(lines):
                if is_package and os.path.isdir(path):
                    copy = f"{self.work}/{name}.{number}/{os.path.basename(path)}"
                    content.copy_package(path, copy)
                    path = copy
                file.write(f"{text}{Path(path).as_uri() if path else ''}{rest}\n")
        return name

    def _micromamba(self, action: str, *arguments: str) -> bytes:
        """It reads the user's settings, but has another home, in which it lists each environment."""
        files = {"CONDARC": f"{self.account.home}/.condarc", "NETRC": f"{self.account.home}/.netrc"}
        with self.account.acting():
            settings = {
                name: path for name, path in files.items() if self.account.home and os.path.isfile(path)
            }
        command = [self.programs["micromamba"], action, "--prefix", self.prefix, *arguments]
        return self._execute(command, HOME=self.work, **settings).output

    def _uv(self, *arguments: str) -> None:
        self._execute([self.programs["uv"], "--quiet", "--system-certs", "--no-python-downloads", *arguments])

    def _variables(self) -> dict[str, str]:
        job = self.setup.run.spec.environment
        home = self.account.home or ""
        cpus = str(max(self.setup.run.spec.resources.cpus, 1))
        return {
            # As with pip, a version that the first index lacks may come from the next
            "UV_INDEX_STRATEGY": "unsafe-first-match",
            **_matching(_NETWORK_VARIABLES, os.environ),
            **index_variables(job),
            **_matching(_PASSWORD_VARIABLES, job),
            "PATH": f"{self.prefix}/bin:{DEFAULT_PATH}",
            "HOME": home if os.path.isdir(home) else self.work,
            "LANG": "C.UTF-8",
            "NO_COLOR": "1",
            "TMPDIR": f"{self.work}/tmp",
            "XDG_CACHE_HOME": f"{self.work}/cache",
            "UV_CACHE_DIR": f"{self.work}/uv",
            "UV_CONCURRENT_BUILDS": cpus,
            "UV_CONCURRENT_INSTALLS": cpus,
            "MAMBA_EXTRACT_THREADS": cpus,
            "MAMBA_ROOT_PREFIX": f"{self.work}/mamba",
            "CONDA_PKGS_DIRS": f"{self.work}/mamba/pkgs",
        }

    def _execute(self, command: list[str], **variables: str) -> Result:
        result = self.setup.execute(
            command,
            seconds=self.deadline - steady_time(),
            environment=self._variables() | variables,
            directory=self.work,
            account=self.account,
            capture_output=True,  # which keeps reports of progress out of the log
        )
        if result.status != 0:
            raise self._failure(os.path.basename(command[0]), result)
        return result

    def _failure(self, program: str, result: Result) -> RunFailure:
        if result.status is None:
            ending = f"was stopped after {MOST_SECONDS:,} seconds"
        elif result.status < 0:
            ending = f"was killed by signal {-result.status}"
        else:
            ending = f"exited with code {result.status}"
        log = result.log
        passwords = _matching(_PASSWORD_VARIABLES, self.setup.run.spec.environment).values()
        for secret in sorted({*self.recipe.pip.secrets, *passwords} - {""}, key=len, reverse=True):
            log = log.replace(secret, "***")
        log = without_secrets(_CHANNEL_TOKEN.sub("***", log))
        log = _CLUTTER.sub(" ", log)
        end = replace(result, log=log).log_end
        return build_failure(self.name, f"{program} {ending}{end and ': '}{end}")
