"""Run the same workloads on several pools, one after another, and print the figures side by side.

    python -m benchmarks.race [--pools caraway,htcondor] [--only start,throughput] [--scale 0.1]

Lower is better in every row. Run it on a quiet machine and quote the ratios.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks import hyperqueue_peer
from benchmarks.files import script
from benchmarks.measurements import (
    IN_PLACE,
    UNMATCHED,
    exit_on_sigterm,
    resident_megabytes,
    scaled,
    stamp,
    stamps,
    submit_to_start,
    timed,
)
from benchmarks.pools import KINDS, Pool, running, until

Figures = dict[str, float]
RUNNING_JOBS = 200
SIZES = {"throughput": 2000, "dag": 30}
LABELS = {"throughput": "{} trivial jobs, s", "dag": "DAG chain of {}, s"}


def pauses(pool: Pool, scale: float) -> list[float]:
    """Pauses that land on every phase of a one-second timer.

    Tuned HTCondor answers in 0.1 s or in 1.1 s, so a median would flip between the two: take a mean of many.
    """
    tries = 3 if pool.kind == "htcondor-default" else scaled(24, min(scale, 1))
    return [2 + (attempt * 0.618) % 1 for attempt in range(tries)]


def start(pool: Pool, scale: float) -> Figures:
    """From typing condor_submit to the job's first instruction, on an idle pool."""
    delays = []
    for pause in pauses(pool, scale):
        time.sleep(pause)
        delays.append(submit_to_start(pool))
    return {"submit to start, mean s": statistics.mean(delays)}


def release(pool: Pool, scale: float) -> Figures:
    """From typing condor_release to the held job running again."""
    work = pool.scratch()
    delays = []
    job = script(work / "job.sh", f"date +%s.%N >> {work}/started; exec sleep 600")
    cluster = pool.submit(f"executable = {job}\n{IN_PLACE}queue", work)
    until(lambda: stamps(work / "started"), 120)
    for attempt, pause in enumerate(pauses(pool, scale)):
        pool.run("condor_hold", cluster)
        time.sleep(pause)
        began = time.time()
        pool.run("condor_release", cluster)
        delays.append(stamp(work / "started", attempt + 1) - began)
    pool.run("condor_rm", cluster)
    return {"release to running, mean s": statistics.mean(delays)}


def throughput(pool: Pool, scale: float) -> Figures:
    """Trivial jobs on 8 slots with a user log, from submit until the log says that all have ended."""
    work = pool.scratch()
    jobs = scaled(SIZES["throughput"], scale)
    began = time.monotonic()
    cluster = pool.submit(f"executable = /bin/true\nlog = all.log\n{IN_PLACE}queue {jobs}", work)
    pool.run("condor_wait", "all.log", cwd=work, timeout=900)
    took = time.monotonic() - began
    until(lambda: pool.rows("condor_history", cluster, "-af", "ExitCode") == ["0"] * jobs, 60, 1)
    floor = timed(lambda: subprocess.run(f"seq {jobs} | xargs -P8 -n1 /bin/true", shell=True, check=True))
    return {LABELS["throughput"].format(jobs): took, "the same, as a multiple of xargs -P8": took / floor}


def dag(pool: Pool, scale: float) -> Figures:
    work = pool.scratch()
    nodes = scaled(SIZES["dag"], scale)
    job = script(work / "job.sh", f"date +%s.%N >> {work}/ran")
    (work / "node.sub").write_text(f"executable = {job}\n{IN_PLACE}queue\n")
    lines = [f"JOB n{i} node.sub" for i in range(nodes)]
    lines += [f"PARENT n{i} CHILD n{i + 1}" for i in range(nodes - 1)]
    (work / "chain.dag").write_text("\n".join(lines) + "\n")
    began = time.time()
    pool.run("condor_submit_dag", "chain.dag", cwd=work)
    last_ran_at = until(lambda: stamps(work / "ran")[nodes - 1 :], 420, 0.05)[0]
    return {LABELS["dag"].format(nodes): last_ran_at - began}


def queue(pool: Pool, scale: float) -> Figures:
    """A deep queue of idle jobs that no machine matches."""
    work = pool.scratch()
    jobs = scaled(100_000, scale, least=510)
    figures = {f"submit {jobs} jobs, s": timed(lambda: pool.submit(f"{UNMATCHED}queue {jobs}", work))}

    def query(expected: int, *arguments: str) -> float:
        def once() -> None:
            assert len(pool.rows("condor_q", *arguments)) == expected

        return statistics.median(timed(once) for _ in range(3))

    figures["list them all, s"] = query(jobs, "-af", "ClusterId", "ProcId", "JobStatus")
    figures["find 10 by constraint, s"] = query(
        10, "-constraint", "Shard >= 500 && Shard < 510", "-af", "ProcId"
    )
    figures["totals, s"] = statistics.median(timed(lambda: pool.run("condor_q", "-totals")) for _ in range(3))
    figures["hold them all, s"] = timed(lambda: pool.run("condor_hold", "-all"))
    assert len(pool.rows("condor_q", "-constraint", "JobStatus == 5", "-af", "ProcId")) == jobs

    def empty() -> bool:
        answer = pool.run("condor_q", "-limit", "1", "-af", "ProcId", check=False)
        return answer.returncode == 0 and not answer.stdout  # a busy HTCondor lets the query time out

    def remove() -> None:
        pool.run("condor_rm", "-all")
        until(empty, 900, 0.5)

    figures["remove them all, s"] = timed(remove)
    return figures


def cpu_seconds(pool: Pool) -> float:
    first = psutil.Process(pool.pid)
    return sum(sum(process.cpu_times()[:2]) for process in (first, *first.children(recursive=True)))


def footprint(pool: Pool, scale: float) -> Figures:
    time.sleep(5)
    before = cpu_seconds(pool)
    began = time.monotonic()
    time.sleep(30 * min(scale, 1))
    idle_cpu = 100 * (cpu_seconds(pool) - before) / (time.monotonic() - began)
    jobs = scaled(RUNNING_JOBS, scale)
    idle = resident_megabytes(pool)
    pool.submit(f"executable = /bin/sleep\narguments = 900\n{IN_PLACE}queue {jobs}", pool.scratch())
    until(lambda: pool.rows("condor_q", "-af", "JobStatus") == ["2"] * jobs, 400, 1)
    time.sleep(10)
    busy = resident_megabytes(pool)
    pool.run("condor_rm", "-all")
    return {
        "idle CPU, % of a core": idle_cpu,
        "idle memory, MB": idle,
        "memory per running job, MB": max(busy - idle, 0) / jobs,
    }


WORKLOADS = {run.__name__: run for run in (start, release, throughput, dag, queue, footprint)}


def measure(kind: str, workload: str, scale: float) -> Figures:
    if kind == "hyperqueue":
        if workload not in SIZES:
            return {}
        size = scaled(SIZES[workload], scale)
        return {LABELS[workload].format(size): hyperqueue_peer.seconds(size, chained=workload == "dag")}
    cpus = scaled(RUNNING_JOBS, scale) if workload == "footprint" else 8
    with running(kind, f"NUM_CPUS = {cpus}\nMEMORY = {max(64000, 320 * cpus)}") as pool:
        return WORKLOADS[workload](pool, scale)


def cell(row: Figures, kind: str, first: str) -> str:
    """A figure, and how many times the first pool's it is."""
    if kind not in row:
        return ""
    if kind == first:
        return f"{row[kind]:.3f}"
    ratio = row[kind] / max(row.get(first, 0), 1e-6)
    return f"{row[kind]:.3f} ({ratio:5.1f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pools", default="caraway,htcondor", help=f"of {', '.join(KINDS)}, hyperqueue")
    parser.add_argument("--only", default=",".join(WORKLOADS), help=f"of {', '.join(WORKLOADS)}")
    parser.add_argument("--scale", type=float, default=1, help="multiply the size of each workload by this")
    parser.add_argument("--json", type=Path, help="write the figures to this file too")
    options = parser.parse_args()
    exit_on_sigterm()
    kinds = options.pools.split(",")
    table: dict[str, Figures] = {}
    print(f"{'':40}" + "".join(f"{kind:>24}" for kind in kinds))
    for name in options.only.split(","):
        rows: dict[str, Figures] = {}
        for kind in kinds:
            for label, figure in measure(kind, name, options.scale).items():
                rows.setdefault(label, {})[kind] = figure
        for label, row in rows.items():
            print(f"{label:40}" + "".join(f"{cell(row, kind, kinds[0]):>24}" for kind in kinds), flush=True)
        table |= rows
    if options.json:
        options.json.write_text(json.dumps(table, indent=1))


if __name__ == "__main__":
    main()
