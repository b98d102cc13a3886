"""Every kind of bad neighbour at once. Each is bounded in size and time."""

import sys

from caraway.protocol import Ending, MachineSettings
from caraway.resources import Resources
from tests.support.real_machine import RealMachine

AWAIT_START = 'echo ready; until [ -e "$WORK/start" ]; do sleep 0.1; done'
MEMORY_HOG = "perl -e 'vec($x, 600 << 20, 8) = 1; sleep 100'"
FORK_LOOP = "perl -e '$| = 1; for (1..200) { $pid = fork // print qq(refused\\n); last if !$pid } sleep 100'"
DISK_FILLER = "head -c 100M /dev/zero > big; sleep 100"
THREADS = """
import hashlib, threading, time
def spin(block=bytes(1 << 20), end=time.monotonic() + 100):
    all_started.wait()
    while time.monotonic() < end:
        hashlib.md5(block)  # which lets go of the interpreter's lock
all_started = threading.Barrier(64, lambda: print("spinning", flush=True))
for _ in range(64):
    threading.Thread(target=spin).start()
"""
# It takes half of its memory before the others start, and the rest, with its disk and processes, after
WELL_BEHAVED = """
import hashlib, os, subprocess, time
first = b"a" * (40 << 20)
print("ready", flush=True)
while not os.path.exists(os.environ["WORK"] + "/finish"):
    time.sleep(0.1)
second = b"b" * (30 << 20)
with open("result", "wb") as file:
    file.write(memoryview(first)[: 20 << 20])
size = subprocess.run("cat result | wc -c", shell=True, check=True, capture_output=True).stdout
print(int(size) >> 20, first.count(b"a") + second.count(b"b") >> 20)
"""


def given(memory_mb, disk_mb=1):
    return Resources(cpus=1, memory_mb=memory_mb, disk_kb=disk_mb << 10, max_processes=80)


def test_a_well_behaved_job_finishes_unharmed_among_all_the_hogs(kernel, small_disk):
    with RealMachine(small_disk.parent) as machine:
        machine.order(settings=MachineSettings(offered_memory_mb=350))
        good = machine.start([sys.executable, "-ISc", WELL_BEHAVED], given(120, disk_mb=25))
        hog, forker, filler = (
            machine.start(f"{AWAIT_START}; {script}", resources)
            for script, resources in [
                (MEMORY_HOG, given(20)),
                (FORK_LOOP, given(60)),
                (DISK_FILLER, given(70)),  # this disk is a tmpfs, so its files are memory too
            ]
        )
        for job in (good, hog, forker, filler):
            assert job.lines() == ["ready"]
        spinner = machine.start([sys.executable, "-ISc", THREADS], given(60))
        assert spinner.lines() == ["spinning"]

        (machine.work / "start").touch()
        assert forker.lines(2)[1] == "refused"
        assert hog.wait().ending == Ending.OUT_OF_MEMORY
        assert filler.wait().ending == Ending.OUT_OF_DISK

        (machine.work / "finish").touch()
        ended = good.wait()
        assert (ended.ending, ended.exit_code, good.output) == (Ending.EXITED, 0, "ready\n20 70\n")
        assert not spinner.result.done() and not forker.result.done()
