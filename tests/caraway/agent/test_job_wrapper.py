"""USER_JOB_WRAPPER, with real processes."""

import asyncio

import pytest

from caraway.protocol import Blame, Ending, MachineSettings
from tests.support.real_agent import RealAgent


@pytest.fixture
def run_wrapped(tmp_path):
    def run(text, *command, **fields):
        wrapper = tmp_path / "wrapper"
        if text:
            wrapper.write_text(text)
            wrapper.chmod(0o755)

        async def scenario():
            with RealAgent(tmp_path / "agent") as agent:
                agent.runs.configure(MachineSettings(job_wrapper=str(wrapper)))
                return await agent.run(*command, output=str(tmp_path / "out"), **fields)

        return asyncio.run(scenario())

    return run


def test_it_is_given_the_programs_full_path_and_arguments(run_wrapped, tmp_path):
    wrapper = '#!/bin/sh\nprintf "%s|" "$@"; export SITE=lab; exec "$@"'
    assert run_wrapped(wrapper, "sh", "-c", "echo $SITE; exit 3", "two words").exit_code == 3
    program, *rest = (tmp_path / "out").read_text().split("|")
    assert program.endswith("/bin/sh")
    assert rest == ["-c", "echo $SITE; exit 3", "two words", "lab\n"]


def test_a_job_can_leave_it_to_find_the_program(run_wrapped, tmp_path):
    run_wrapped('#!/bin/sh\necho "$1"', "sh", keeps_relative_executable=True)
    assert (tmp_path / "out").read_text() == "sh\n"


def test_its_own_failure_is_not_the_jobs_result(run_wrapped):
    ended = run_wrapped(
        '#!/bin/sh\necho "No licence\nfor $1" > $_CONDOR_WRAPPER_ERROR_FILE; exit 1', "/bin/true"
    )
    assert (ended.ending, ended.exit_code, ended.failure.blame) == (Ending.FAILED, None, Blame.OWNER_HERE)
    assert ended.failure.detail == "No licence for /bin/true"


@pytest.mark.parametrize(("text", "hint"), [
    ("", "No such file"),
    ('#!/bin/sh\r\nexec "$@"\r\n', "CRLF"),
    ('\ufeff#!/bin/sh\nexec "$@"\n', "byte-order mark"),
])  # fmt: skip
def test_one_that_cannot_be_executed_is_the_machines_fault(run_wrapped, text, hint):
    failure = run_wrapped(text, "/bin/true").failure
    assert failure.blame is Blame.MACHINE
    assert failure.reason.startswith("USER_JOB_WRAPPER does not work")
    assert hint in failure.reason
