"""How much a one-core job that starts 64 threads slows the job beside it.

    python -m benchmarks.neighbours [--pools caraway,htcondor] [--repeats 5]

Run it as root, on a machine that is otherwise idle.
"""

from __future__ import annotations

import argparse
import statistics
import sys

from benchmarks.measurements import IN_PLACE, exit_on_sigterm, stamp
from benchmarks.pools import KINDS, Pool, running, until

THREADS = 64
# It notes the seconds that it took for each second that it had a core
MODEST = """
import time
began, used = time.monotonic(), time.process_time()
while time.process_time() < used + 0.5:
    pass
print((time.monotonic() - began) / (time.process_time() - used))
"""
# Hashing releases the interpreter's lock, so all the threads can run at once
GREEDY = f"""
import hashlib, threading, time
end, data = time.monotonic() + 300, bytes(1 << 24)
def spin():
    started.wait()
    while time.monotonic() < end:
        hashlib.sha256(data)
started = threading.Barrier({THREADS} + 1)
for _ in range({THREADS}):
    threading.Thread(target=spin).start()
started.wait()
print(time.time(), flush=True)
"""


def run_python(pool: Pool, source: str) -> float:
    """Start a one-core job, and return the first number that it prints."""
    work = pool.scratch()
    (work / "job.py").write_text(source)
    lines = [f"executable = {sys.executable}", "arguments = job.py", "output = out", "request_memory = 200"]
    pool.submit("\n".join([*lines, f"{IN_PLACE}queue"]), work)
    return stamp(work / "out", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pools", default="caraway", help=f"of {', '.join(KINDS)}")
    parser.add_argument("--repeats", type=int, default=5, help="each figure is the median of so many jobs")
    options = parser.parse_args()
    exit_on_sigterm()
    print("Seconds that a job takes for each second of work")
    print(f"{'':18}{'alone':>8}{f'beside {THREADS}':>12}{'ratio':>8}")
    for kind in options.pools.split(","):
        with running(kind, "NUM_CPUS = 2") as pool:
            alone = statistics.median(run_python(pool, MODEST) for _ in range(options.repeats))
            run_python(pool, GREEDY)
            beside = statistics.median(run_python(pool, MODEST) for _ in range(options.repeats))
            pool.run("condor_rm", "-all")
            until(lambda: not pool.rows("condor_q", "-af", "ProcId"))
        print(f"{kind:18}{alone:8.2f}{beside:12.2f}{beside / alone:8.2f}", flush=True)


if __name__ == "__main__":
    main()
