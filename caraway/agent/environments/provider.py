"""Getting a run its environment, from the cache or by a build. It blocks, so it runs on a worker thread."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from caraway.agent.accounts import Account, own_name
from caraway.agent.environments import content
from caraway.agent.environments.build import Build, build_failure, index_variables
from caraway.agent.environments.builders import Builders, Program, any_job_can_run
from caraway.agent.failures import RunFailure
from caraway.agent.runs.setup import Setup
from caraway.agent.software.cache import public
from caraway.clock import steady_time
from caraway.errors import BadInput
from caraway.language import environment_files
from caraway.language.environment_files import Recipe
from caraway.language.text_files import OPENER
from caraway.language.urls import without_secrets
from caraway.protocol import SCRATCH, Blame, EnvironmentFile
from caraway.protocol.environment_file import SENT_FOLDER
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.reader import open_path

STEP = "Building its environment"
FAILURE_SECONDS = 60  # for which a failed build also holds the later jobs of its cluster
MOST_BUILDS = 3  # for one run, whose files keep changing


class _Changed(Exception):
    """A file changed while the environment was built from it, so that is not what its key says."""


@dataclass
class _Failure:
    reason: str
    until: float


class Environments:
    def __init__(self) -> None:
        self.builders = Builders()
        self._failures: dict[tuple[str, str], _Failure] = {}  # by cluster and digest

    def provide(self, setup: Setup, file: EnvironmentFile) -> None:
        """Add the environment to the run's software. Raises RunFailure or GivenUp."""
        for _ in range(MOST_BUILDS):
            with contextlib.suppress(_Changed):
                self._provide(setup, file)
                return
        raise build_failure(file.name, "The files that it names keep changing.")

    def _provide(self, setup: Setup, file: EnvironmentFile) -> None:
        run = setup.run
        recipe = _read(setup, file)
        programs = self._programs_for(recipe, file)
        digest = _digest(setup, file, recipe, programs.get("python"))
        key = setup.private(f"environment {digest}")
        if setup.find(key):
            return
        attempt = (run.spec.job.partition(".")[0], digest)
        failure = self._failures.get(attempt)
        if failure and steady_time() < failure.until and not file.was_held:
            raise RunFailure(failure.reason, HoldCode.EnvironmentBuildFailed, 0, Blame.UNSURE)
        paths = {name: _runnable(setup, program) for name, program in programs.items()}

        def build(folder: str, account: Account) -> None:
            self._failures.pop(attempt, None)
            Build(setup, recipe, file.name, paths, folder, account).run()
            if _digest(setup, file, recipe, programs.get("python")) != digest:
                raise _Changed

        try:
            setup.cached(key, STEP, build)
        except RunFailure as error:
            now = steady_time()
            recent = {each: old for each, old in self._failures.copy().items() if now < old.until}
            self._failures = recent | {attempt: _Failure(str(error), now + FAILURE_SECONDS)}
            raise

    def _programs_for(self, recipe: Recipe, file: EnvironmentFile) -> dict[str, Program]:
        needed = (
            {"micromamba": self.builders.micromamba} if recipe.conda else {"python": self.builders.python}
        )
        if recipe.pip.wanted or not recipe.conda:
            needed["uv"] = self.builders.uv
        for name, program in needed.items():
            if program is None:
                raise build_failure(file.name, f"This machine has no {name}.")
        return {name: program for name, program in needed.items() if program}


def _read(setup: Setup, file: EnvironmentFile) -> Recipe:
    run = setup.run
    assert run.folder
    variables = {name: text.replace(SCRATCH, run.folder) for name, text in run.spec.environment.items()}
    path, folder = (text.replace(SCRATCH, run.folder) for text in (file.path, file.folder or run.directory))
    with _reading(setup, file):
        return environment_files.read(path, os.path.normpath(folder), variables)


def _digest(setup: Setup, file: EnvironmentFile, recipe: Recipe, python: Program | None) -> str:
    indexes = sorted(index_variables(setup.run.spec.environment).items())
    # A new patch release of Python works with the same packages
    interpreter = python and (python.path, python.version.split(".")[:2])
    with _reading(setup, file):
        return content.digest(recipe, interpreter, indexes)


@contextlib.contextmanager
def _reading(setup: Setup, file: EnvironmentFile) -> Iterator[None]:
    assert setup.run.account
    opener = OPENER.set(open_path)
    try:
        with setup.run.account.acting():
            yield
    except BadInput as error:
        # Another machine may have a file that this one lacks
        blame = Blame.JOB if file.path.startswith(SCRATCH) else Blame.UNSURE
        cause = without_secrets(str(error)).replace(f"{setup.run.folder}/", "").replace(SENT_FOLDER, "")
        raise build_failure(file.name, cause, blame) from None
    except OSError as error:
        raise build_failure(file.name, f"Cannot read '{error.filename}': {error.strerror}.") from None
    finally:
        OPENER.reset(opener)


def _runnable(setup: Setup, program: Program) -> str:
    """The program's path, or that of a copy if it is installed where jobs cannot go, such as in /root."""
    name = os.path.basename(program.path)

    def copy(folder: str, _: Account) -> None:
        shutil.copy(program.path, f"{folder}/{name}")

    with contextlib.suppress(FileNotFoundError):  # which starting it will report
        if not any_job_can_run(program.path):
            key = public(f"{name} {program.version}")
            return f"{setup.cached(key, STEP, copy, Account(own_name(), None, None))}/{name}"
    return program.path
