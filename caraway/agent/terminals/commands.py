"""What a session runs, with which variables, and where. It blocks, so it runs on a thread."""

import contextlib
import os
import pwd
import shlex
import shutil

from caraway.agent.accounts import Account
from caraway.agent.runs.live_run import Run
from caraway.agent.terminals import joining
from caraway.agent.terminals.ends import Ends, open_pipes, open_pty
from caraway.agent.terminals.visit import Visit
from caraway.protocol import DEFAULT_PATH
from caraway.protocol.streams import TerminalRequest

JOB_PIDS = "_CONDOR_JOB_PIDS"
USUAL_SHELLS = ("/bin/bash", "/bin/sh")
_NO_SHELLS = ("nologin", "false")


def prepare(run: Run, request: TerminalRequest, pids: list[int]) -> tuple[Ends, Visit] | None:
    """None while the run's container is still starting. `pids` are its processes, parents first."""
    assert run.account
    shells = _shells(request, run.account)
    arguments = ["-c", request.command] if request.command else []
    with run.account.acting(), contextlib.ExitStack() as undo:
        visit = Visit(directory=run.directory, variables=_variables(run, request))
        undo.callback(visit.close)
        root = ""
        visit.variables[JOB_PIDS] = " ".join(map(str, pids[:1]))
        if run.image:
            inner = joining.inner_process(run, pids)
            if inner is None:
                return None
            root = f"/proc/{inner}/root"
            visit.variables[JOB_PIDS] = str(inner)
            joining.lead_into(visit, run, inner, shells, arguments)
        else:
            _lead_to_shell(visit, run, shells, arguments)
        ends, visit.streams = (
            open_pty(request.rows, request.columns, root) if request.has_pty else open_pipes()
        )
        undo.pop_all()
    return ends, visit


def _shells(request: TerminalRequest, account: Account) -> list[str]:
    """In order of preference. As in HTCondor, a command is in sh's language whatever the user's shell is."""
    if request.command:
        return list(USUAL_SHELLS)
    shells = [*request.shells]
    with contextlib.suppress(KeyError):
        shells.append(pwd.getpwnam(account.name).pw_shell)
    return [shell for shell in (*shells, *USUAL_SHELLS) if shell and not shell.endswith(_NO_SHELLS)]


def _lead_to_shell(visit: Visit, run: Run, shells: list[str], arguments: list[str]) -> None:
    """It is no login shell, since /etc/profile would replace the job's PATH."""
    found = (shutil.which(shell, path=DEFAULT_PATH) for shell in shells)
    shell = next(filter(None, found), USUAL_SHELLS[-1])
    visit.command = [shell, *arguments]
    if not arguments:
        visit.variables["SHELL"] = shell
    if run.settings.job_wrapper:
        visit.command.insert(0, run.settings.job_wrapper)
        visit.variables["_CONDOR_WRAPPER_ERROR_FILE"] = "/dev/stderr"  # the job's own would fail the job


def _variables(run: Run, request: TerminalRequest) -> dict[str, str]:
    """Those that the session has besides the job's."""
    assert run.account
    if not request.has_pty:
        return {}
    variables = {"TERM": request.term}
    has_a_home = run.account.home and os.path.isdir(run.account.home)
    if not has_a_home or (run.image and not run.spec.directory):
        variables["HISTFILE"] = ""  # or it would be among the job's outputs
    if not run.account.home:  # bash would call it "I have no name!"
        prompt = shlex.quote(f"job {run.spec.job}:\\W\\$ ")
        variables["PROMPT_COMMAND"] = f"PS1={prompt}; unset PROMPT_COMMAND"
    return variables
