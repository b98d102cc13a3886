"""A job that fills the scratch disk is stopped, and no other. The disk is a small tmpfs, to bound them."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pytest import param

from caraway.agent.software.cache import public
from caraway.protocol import Blame, Checkpointing, Destination, Ending, Route, Transfer
from caraway.protocol.url_files import UrlInput, UrlTransfer
from caraway.resources import Resources
from tests.support.real_agent import RealAgent, new_number
from tests.support.real_machine import RealMachine

NO_ROOM = "running out of room"
AWAIT = 'until [ -e "$WORK/{}" ]; do sleep 0.05; done'


def given(disk_mb):
    return Resources(cpus=1, disk_kb=disk_mb << 10)


def python(source):
    return [sys.executable, "-S", "-c", f"import os, tempfile, time\n{source}"]


@pytest.fixture
def machine(small_disk):
    with RealMachine(small_disk.parent) as started:
        yield started


def why_stopped(job):
    ended = job.wait()
    assert ended.ending is Ending.OUT_OF_DISK, (ended, job.output)
    return ended.note


def open_gate(machine, name="gate"):
    (machine.work / name).touch()


DESCEND = "for _ in range(60): os.mkdir('d' * 200); os.chdir('d' * 200)"
FILL = "os.posix_fallocate(file.fileno(), 0, 45 << 20); time.sleep(100)"


@pytest.mark.parametrize(("filler", "words"), [
    param(python(f"file = open('big', 'w'); {FILL}"), NO_ROOM, id="bytes"),
    param(python(f"file = tempfile.TemporaryFile(); {FILL}"), NO_ROOM, id="a deleted file"),
    param("exec 3>big; rm big; (setsid sh -c 'fallocate -l 45M /dev/fd/3; sleep 100' &); exec sleep 100 3>&-",
          NO_ROOM, id="an orphan's deleted file"),
    param(python(f"{DESCEND}\nfile = open('big', 'w'); {FILL}"),
          NO_ROOM, id="beyond the longest path"),
    param("seq 3000 | xargs touch; sleep 100", "running out of inodes", id="inodes"),
])  # fmt: skip
def test_a_filler_is_stopped_before_it_takes_what_its_neighbour_was_given(machine, filler, words):
    script = f"echo up; {AWAIT.format('gate')}; head -c 29M /dev/zero > own"
    neighbour = machine.start(script, given(30), account=None)
    neighbour.lines()
    reason = why_stopped(machine.start(filler, given(2)))
    assert words in reason
    assert "2 MB was set aside" in reason
    open_gate(machine)
    ended = neighbour.wait()
    assert (ended.ending, ended.exit_code) == (Ending.EXITED, 0)
    assert ended.usage.peak_disk_kb >> 10 == 29


def test_a_slot_uids_deleted_file_counts(machine):
    filler = machine.start("exec 3>big; rm big; head -c 62M /dev/zero >&3; sleep 100", given(2), account=None)
    assert NO_ROOM in why_stopped(filler)


class LongDownload(BaseHTTPRequestHandler):
    """Sends 45 MB at once, and then a trickle for a minute."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(bytes(45 << 20))
            for _ in range(600):
                self.wfile.write(bytes(10 << 10))
                time.sleep(0.1)


def test_a_download_that_takes_a_neighbours_room_is_stopped(machine):
    machine.start("echo up; sleep 100", given(30)).lines()
    with ThreadingHTTPServer(("127.0.0.1", 0), LongDownload) as server:
        server.timeout = 60
        threading.Thread(target=server.handle_request, daemon=True).start()
        urls = UrlTransfer(inputs=[UrlInput(f"http://127.0.0.1:{server.server_port}/data", "data")])
        destination = Destination(folder=str(machine.work))
        plan = Transfer(route=Route.DIRECT, inputs=[], outputs=[], destination=destination, urls=urls)
        job = machine.start("true", given(2), transfer=plan)
        assert NO_ROOM in why_stopped(job)
        assert job.wait().duration is None


def test_a_job_may_use_spare_room_until_another_is_given_it(machine):
    job = machine.start("head -c 40M /dev/zero > big; sleep 100", given(1))
    machine.until(lambda: machine.agent.runs.live[job.id].disk.peak_kb >= 40 << 10)
    machine.run("true", given(10))
    assert not job.result.done()
    machine.start("sleep 100", given(40))
    assert "had taken 40 MB" in why_stopped(job)


def test_of_two_that_are_over_only_the_further_is_stopped(machine):
    modest = machine.start(f"head -c 6M /dev/zero > some; echo up; {AWAIT.format('gate')}", given(1))
    modest.lines()
    assert why_stopped(machine.start("fallocate -l 56M big; sleep 100", given(1)))
    open_gate(machine)
    assert modest.wait().exit_code == 0


def test_a_filler_that_fails_for_lack_of_room_is_stopped_even_if_it_was_too_quick_to_stop(machine):
    assert NO_ROOM in why_stopped(machine.start("head -c 100M /dev/zero > big", given(1)))


def test_a_job_that_fails_while_another_has_the_disk_full_runs_again(machine):
    victim = machine.start(f"echo up; {AWAIT.format('full')}; head -c 1M /dev/zero > own", given(2))
    victim.lines()
    # The event loop, which would stop the filler, stands still until the victim has failed
    filler = machine.start(f'echo up; {AWAIT.format("gate")}; cat /dev/zero > big; > "$WORK/full"; sleep 100')
    filler.lines()
    open_gate(machine)
    subprocess.run(
        ["sh", "-c", f"until grep -q space {victim.output_file}; do sleep 0.05; done"], timeout=60, check=True
    )
    ended = victim.wait()
    assert (ended.ending, ended.failure) == (Ending.STOPPED, None)
    assert "another job had filled" in ended.note
    assert why_stopped(filler)


def test_no_job_is_blamed_for_what_something_else_put_on_the_disk(machine, small_disk):
    jobs = [machine.start(f"echo > note; echo up; {AWAIT.format('gate')}", given(mb)) for mb in (0, 5)]
    for job in jobs:
        job.lines()
    with (small_disk / "outsider").open("w") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_disk).total - (1 << 20))
    machine.until(lambda: all(run.disk.peak_kb for run in machine.agent.runs.live.values()))
    open_gate(machine)
    assert [job.wait().exit_code for job in jobs] == [0, 0]


def building(machine, **scripts):
    """Have a job whose id is one of these names first build the cache entry of that name, by its script."""
    preparer = machine.agent.runs.preparer
    launch = preparer.launch

    def build_and_launch(run):
        setup = preparer.setup(run)

        def build(folder, _):
            setup.execute(["/bin/sh", "-c", scripts[run.spec.job]], seconds=90, directory=folder)

        if run.spec.job in scripts:
            setup.cached(public(run.spec.job), "Building", build)
        return launch(run)

    preparer.launch = build_and_launch


def test_a_build_that_fills_the_disk_is_stopped_and_not_a_job_that_is_a_little_over(machine):
    building(machine, huge="fallocate -l 56M big; sleep 100")
    modest = machine.start(f"head -c 6M /dev/zero > some; echo up; {AWAIT.format('gate')}", given(1))
    modest.lines()
    failure = machine.start("true", given(1), job="huge").wait().failure
    assert "had taken 56 MB" in failure.reason
    assert failure.blame is Blame.UNSURE
    open_gate(machine)
    assert modest.wait().exit_code == 0


def test_a_build_is_stopped_on_a_disk_that_only_the_cache_uses(small_disk):
    with RealMachine(small_disk.parent / "elsewhere") as machine:
        machine.agent.runs.software.root.scratch_parent = small_disk
        building(machine, huge="fallocate -l 62M big; sleep 100")
        assert "had taken 62 MB" in machine.start("true", given(100), job="huge").wait().failure.reason
        machine.agent.runs.software.root.close()


def test_unused_software_is_deleted_before_a_job_is_stopped(machine):
    building(machine, old="fallocate -l 12M big")
    cache = machine.agent.runs.software
    machine.run("true", job="old")
    job = machine.start(f"fallocate -l 50M big; {AWAIT.format('gate')}", given(1))
    machine.until(lambda: not cache.names(*public("old")) or job.result.done())
    open_gate(machine)
    assert job.wait().exit_code == 0


def test_a_filler_is_stopped_by_the_agent_that_takes_it_over(small_disk):
    async def take_over():
        number = new_number()
        first = RealAgent(small_disk, number=number)
        script = "exec 3>big; rm big; : >up; until [ -e go ]; do sleep 0.05; done; fallocate -l 62M /dev/fd/3"
        forgotten = asyncio.create_task(
            first.run("/bin/sh", "-c", f"{script}; sleep 100", resources=given(2))
        )
        folder = Path(first.space.root, "run_1")
        async with asyncio.timeout(60):
            while not (folder / "up").exists():
                await asyncio.sleep(0.01)
        first.supervisor._hang_up()
        first.space._end_exemption()
        first.runs.disk_watch.end(first.runs.live[1])
        forgotten.cancel()
        (folder / "go").touch()
        with RealAgent(small_disk, number=number) as agent:
            result = agent.results[1] = asyncio.get_running_loop().create_future()
            agent.runs.take_over()
            async with asyncio.timeout(60):
                return await result, folder.exists()

    ended, has_folder = asyncio.run(take_over())
    assert (ended.ending, has_folder) == (Ending.OUT_OF_DISK, False)
    assert "2 MB was set aside" in ended.note


def test_a_checkpoint_that_was_written_on_a_full_disk_is_not_gone_on_from(machine, small_disk):
    script = f"test -e state && exit 0; echo up; {AWAIT.format('gate')}; echo 12345 > state; exit 85"
    job = machine.start(script, given(2), checkpointing=Checkpointing(status=85))
    job.lines()
    with contextlib.suppress(OSError):
        (small_disk / "no job's").write_bytes(bytes(shutil.disk_usage(small_disk).total))
    open_gate(machine)
    ended = job.wait()
    assert (ended.ending, ended.usage.checkpoints) == (Ending.STOPPED, None)
    assert "scratch disk was full" in ended.note
