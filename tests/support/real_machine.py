"""A RealAgent for tests that are not coroutines. It needs no Django, so it works in the guest."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from caraway.agent.supervisor.cgroups.discovery import folders_from
from caraway.protocol import Ended, Orders, RunSpec
from caraway.resources import Resources
from tests.support.real_agent import RealAgent

LONGEST_WAIT = 90


class RealMachine:
    """Use it in a `with`. The agent does its work only while the test is in `until`, or a job's `wait`."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.work = folder / "work"  # $WORK to jobs, and open to them all
        self.work.mkdir(parents=True)
        self.work.chmod(0o777)
        self._runner = asyncio.Runner()
        self.agent = self.call(RealAgent, folder / "agent")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._runner, self.agent:
            self.order(kill=list(self.agent.runs.live))
            self.until(lambda: not self.agent.runs.tasks)

    def call(self, function, *arguments):
        """Call a function on the agent's event loop."""

        async def on_loop():
            return function(*arguments)

        return self._runner.run(on_loop())

    def order(self, **fields):
        """Give it Orders, such as `suspend=[job.id]` or `settings=MachineSettings(...)`."""
        self.call(self.agent.runs.obey, Orders(**fields))

    def until(self, check, seconds=LONGEST_WAIT):
        """The first truthy result of `check`."""

        async def poll():
            deadline = time.monotonic() + seconds
            while not (result := check()):
                assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
                await asyncio.sleep(0.02)
            return result

        return self._runner.run(poll())

    def start(self, script, resources=None, **fields):
        """Start a shell script, or a command that is given as a list. `fields` are those of RunSpec.

        It runs as the agent's account. With `account=None` it has its slot's uid.
        """
        run = next(self.agent.ids)
        executable, *arguments = ["/bin/sh", "-c", script] if isinstance(script, str) else map(str, script)
        output = str(self.work / f"{run}.out")
        defaults = {
            "job": f"{run}.0",
            "account": self.agent.accounts.rules.own,
            "slot_index": min(set(range(1, run + 1)) - self._slots_in_use()),
            "output": output,
            "error": output,
        }
        fields["environment"] = {"WORK": str(self.work)} | fields.get("environment", {})
        spec = RunSpec(
            id=run,
            executable=executable,
            arguments=arguments,
            resources=resources or Resources(cpus=1),
            **defaults | fields,
        )
        result = self.agent.results[run] = self._runner.get_loop().create_future()
        self.order(start=[spec])
        return RealJob(self, run, Path(spec.output), result)

    def run(self, script, resources=None, **fields):
        """What a job prints. It must succeed."""
        job = self.start(script, resources, **fields)
        ended = job.wait()
        assert (ended.exit_code, ended.failure) == (0, None), (ended, job.output)
        return job.output

    def _slots_in_use(self):
        return {run.spec.slot_index for run in self.agent.runs.live.values()}


@dataclass
class RealJob:
    machine: RealMachine
    id: int
    output_file: Path
    result: asyncio.Future[Ended]

    @property
    def output(self):
        """Its standard output and error so far."""
        return self.output_file.read_text() if self.output_file.exists() else ""

    def lines(self, count=1):
        """Wait for its first lines, and return them."""
        self.machine.until(lambda: self.output.count("\n") >= count or self.result.done())
        lines = self.output.splitlines()
        assert len(lines) >= count, (self.result.result(), lines)
        return lines[:count]

    def wait(self):
        """Its Ended."""
        self.machine.until(self.result.done)
        return self.result.result()


def cgroup_of(pid, controller):
    """The folder of a process's cgroup that has the controller's files, on either version."""
    memberships = Path(f"/proc/{pid}/cgroup").read_text()
    folders = folders_from(memberships, Path("/proc/self/mountinfo").read_text())
    return Path(folders.get(controller) or folders[""])
