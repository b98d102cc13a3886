"""Turning a job's command into one that runs it in its container, and finding out whether it did start."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from caraway.agent.containers import shim
from caraway.agent.containers.runtime import Bind, Command, Enclosure, Image, Runtime, write_state
from caraway.agent.failures import RunFailure, failing_as
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.setup import Result
from caraway.agent.scratch import CONTAINER_STATE
from caraway.protocol import SCRATCH, Blame, Container
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer.reader import open_regular

RUNSCRIPT = "/.singularity.d/runscript"
SCRATCH_ELSEWHERE = "/condor_scratch"  # as in HTCondor, when the target folder is not the scratch folder
LOG_END_BYTES = 1000
_NOT_FOUND = "127"


class View:
    """Where a run's folders are in its container."""

    def __init__(self, run: Run, container: Container) -> None:
        assert run.folder
        self.directory = os.path.normpath(run.directory)
        self.folders = {run.folder: run.folder, self.directory: self.directory}
        if container.target_directory:
            self.folders[run.folder] = SCRATCH_ELSEWHERE
            self.folders[self.directory] = container.target_directory
        self.folders.pop("/", None)
        self.scratch = run.folder

    def path(self, outer: str) -> str:
        for folder, inner in self.folders.items():
            if f"{outer}/".startswith(f"{folder}/"):
                return inner + outer.removeprefix(folder)
        return outer

    def text(self, text: str) -> str:
        """An argument or a variable, which may mention the scratch folder anywhere."""
        return text.replace(self.scratch, self.path(self.scratch))


def enclose(run: Run, runtime: Runtime, image: Image, job: Command) -> Command:
    """The command that runs the job's in its container. It may be called again for the same run."""
    assert run.account
    with failing_as(HoldCode.FailedToCreateProcess, "Cannot set up the job's container"):
        tools = shim.binds()
        with run.account.acting():
            command = _set_up(run, runtime, image, job, tools)
    steers = shim.STEERS_RUNTIME.fullmatch
    harmless = {name: text for name, text in job.environment.items() if not steers(name)}
    return Command(command.words, harmless | command.environment)


def _set_up(run: Run, runtime: Runtime, image: Image, job: Command, tools: list[Bind]) -> Command:
    container = run.spec.container
    assert container and run.account and run.folder
    view = View(run, container)
    state = Path(run.folder, CONTAINER_STATE)
    _make_state(state)
    has_gpus = bool(run.spec.gpus)
    variables = image.environment | {"HOME": view.path(_home(run))} | _inner_variables(job, view)
    script = shim.script(view.path(str(state)), variables, has_gpus)
    write_state(state / "start.sh", script)
    by_target = {bind.target: bind for bind in (*tools, *_binds(run, container, view))}
    enclosure = Enclosure(
        image=image.path,
        account=run.account,
        state=f"{state}/runtime",
        binds=list(by_target.values()),
        directory=view.path(view.directory),
        has_network=container.has_network,
        has_gpus=has_gpus,
        has_terminal=run.spec.terminal is not None,
    )
    start = [*shim.tool("sh"), view.path(f"{state}/start.sh")]
    return runtime.run(enclosure, [*start, *_inner_words(job.words, container, image, view)])


def _make_state(state: Path) -> None:
    """After a checkpoint, the job's temporary files stay, and what its last start left goes."""
    state.mkdir(0o700, exist_ok=True)
    (state / "outcome").unlink(missing_ok=True)
    for name in ("tmp", "var_tmp"):
        (state / "runtime" / name).mkdir(parents=True, exist_ok=True)


def _home(run: Run) -> str:
    """As in HTCondor, a job that runs in its scratch folder has that for a home."""
    assert run.account
    home = run.account.home
    return home if run.spec.directory and home and home != "/" and os.path.isdir(home) else run.directory


def _own_folders(run: Run, container: Container) -> list[str]:
    """Those that the job or its machine wants empty, besides the two that are in any container."""
    wanted = {os.path.normpath(folder) for folder in (*run.spec.mount_under_scratch, *container.own_folders)}
    return sorted(folder for folder in wanted - {"/tmp", "/var/tmp"} if folder.startswith("/"))


def _binds(run: Run, container: Container, view: View) -> Iterator[Bind]:
    for index, folder in enumerate(_own_folders(run, container)):
        source = f"{run.folder}/{CONTAINER_STATE}/folder_{index}"
        os.makedirs(source, exist_ok=True)
        yield Bind(source, folder)
    for text in (*run.settings.container_binds, *container.binds):
        source, target, options, *_ = *text.split(":"), "", ""
        if os.path.exists(source):  # as in HTCondor, one list serves machines that differ
            yield Bind(
                source, os.path.normpath(f"/{target.lstrip('/')}") if target else source, options == "ro"
            )
    if (home := _home(run)) != run.directory:
        yield Bind(home, home)
    for outer, inner in sorted(view.folders.items(), key=lambda pair: pair[1]):
        yield Bind(outer, inner)
    program = run.spec.executable
    is_shown = any(program.startswith(f"{folder}/") for folder in (*view.folders, home))
    if container.binds_executable and program.startswith("/") and not is_shown and os.path.isfile(program):
        yield Bind(program, os.path.normpath(program), True)


def _inner_variables(job: Command, view: View) -> dict[str, str]:
    """The job's variables. As with Apptainer, APPTAINERENV_NAME sets NAME."""
    variables = {name: view.text(text) for name, text in job.environment.items()}
    for prefix in ("SINGULARITYENV_", "APPTAINERENV_"):
        variables |= {
            name.removeprefix(prefix): text for name, text in variables.items() if name.startswith(prefix)
        }
    return variables


def _inner_words(words: list[str], container: Container, image: Image, view: View) -> list[str]:
    program, *arguments = words
    arguments = list(map(view.text, arguments))
    if not program:
        if not (image.entrypoint or image.command):
            return [RUNSCRIPT, *arguments]
        return [*image.entrypoint, *(arguments or image.command)]
    if "/" not in program and os.path.isfile(f"{view.directory}/{program}"):
        program = f"./{program}"
    return [*(image.entrypoint if container.uses_entrypoint else ()), view.path(program), *arguments]


def check_start(run: Run, status: int | None) -> None:
    """Raise RunFailure if the run's exit code is its container's, and the job's program never ran."""
    assert run.spec.container and run.account
    if not status or status < 0:
        return
    with run.account.acting():
        if not os.path.exists(f"{run.folder}/{CONTAINER_STATE}/start.sh"):  # the job has emptied its folder
            return
        outcome = _end_of(f"{run.folder}/{CONTAINER_STATE}/outcome").strip()
        if outcome == shim.STARTED:
            return
        words = Result(status, _end_of(run.streams["stderr"]), b"").log_end
    image = run.spec.container.image
    if not outcome:
        cause = words or f"its runtime exited with code {status}. Give the job an error file to see why"
        reason = f"Cannot start a container of the image '{image}': {cause}"
        raise RunFailure(reason, HoldCode.SingularityTestFailed, status, Blame.UNSURE)
    raise _exec_failure(run.spec.executable, image, errno.ENOENT if outcome == _NOT_FOUND else errno.EACCES)


def _exec_failure(program: str, image: str, number: int) -> RunFailure:
    if not program:
        reason = f"The job names no executable, and the image '{image}' has no command that can be run"
    else:
        reason = f"Failed to execute '{program.removeprefix(f'{SCRATCH}/')}' in the image '{image}'"
        reason += f": {os.strerror(number)} (errno {number})"
        if number == errno.ENOENT:
            reason += ". The image lacks the program, or its interpreter, or its C library"
    return RunFailure(reason, HoldCode.FailedToCreateProcess, number)


def _end_of(path: str) -> str:
    with contextlib.suppress(OSError), open_regular(path) as file:
        file.seek(max(os.fstat(file.fileno()).st_size - LOG_END_BYTES, 0))
        return file.read(LOG_END_BYTES).decode(errors="replace")
    return ""
