"""How the time to accept a DAG, and to run one, grows with its nodes.

    python -m benchmarks.dags [--pool caraway-full] [--scale 0.1]

Time is proportional to the nodes if the last column stays level from one size to the next.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measurements import IN_PLACE, exit_on_sigterm, scaled, timed
from benchmarks.pools import Pool, running, until

LAYER_WIDTH = 100


def chain(nodes: int) -> Iterator[str]:
    return (f"PARENT n{at - 1} CHILD n{at}" for at in range(1, nodes))


def layers(nodes: int) -> Iterator[str]:
    """Each node waits for two of the layer before."""
    for at in range(LAYER_WIDTH, nodes):
        above = at - at % LAYER_WIDTH - LAYER_WIDTH
        yield f"PARENT n{above + at % LAYER_WIDTH} n{above + (at + 1) % LAYER_WIDTH} CHILD n{at}"


def fan(nodes: int) -> Iterator[str]:
    middle = " ".join(f"n{at}" for at in range(1, nodes - 1))
    yield f"PARENT n0 CHILD {middle}\nPARENT {middle} CHILD n{nodes - 1}"


Edges = Callable[[int], Iterator[str]]
"""Gives the PARENT lines of a DAG with so many nodes."""


def write_dag(pool: Pool, edges: Edges, nodes: int, option: str = "") -> Path:
    work = pool.scratch()
    (work / "node.sub").write_text(f"executable = /bin/true\narguments = $(part)\n{IN_PLACE}queue\n")
    declared = (f'JOB n{at} node.sub {option}\nVARS n{at} part="{at}"' for at in range(nodes))
    (work / "flow.dag").write_text("\n".join([*declared, *edges(nodes)]) + "\n")
    return work


def submit(pool: Pool, work: Path, *flags: str) -> str:
    printed = pool.run("condor_submit_dag", *flags, "flow.dag", cwd=work).stdout
    return re.findall(r"submitted to cluster (\d+)", printed)[0]


def accept(pool: Pool, edges: Edges, nodes: int) -> float:
    work = write_dag(pool, edges, nodes)
    seconds = timed(lambda: submit(pool, work, "-append", "hold = true"))
    assert pool.rows("condor_q", "-af", "DAG_NodesTotal") == [str(nodes)]
    pool.run("condor_rm", "-all")
    until(lambda: not pool.rows("condor_q", "-af", "ClusterId"), 120)
    return seconds


def run(pool: Pool, edges: Edges, nodes: int, option: str = "") -> float:
    work = write_dag(pool, edges, nodes, option)
    dag = submit(pool, work, "-append", "hold = true")

    def run_to_end() -> None:
        pool.run("condor_release", dag)
        pool.run("condor_wait", "flow.dag.dagman.log", cwd=work, timeout=900)

    seconds = timed(run_to_end)
    assert pool.rows("condor_history", dag, "-af", "ExitCode", "DAG_NodesDone") == [f"0 {nodes}"]
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--pool", choices=("caraway", "caraway-full"), default="caraway")
    parser.add_argument("--scale", type=float, default=1, help="multiply the size of each DAG by this")
    options = parser.parse_args()
    exit_on_sigterm()
    print(f"{'':24}{'nodes':>10}{'seconds':>10}{'ms a node':>12}")
    with running(options.pool) as pool:
        cases: list[tuple[str, int, Callable[[int], float]]] = [
            ("accept a chain", 100_000, lambda nodes: accept(pool, chain, nodes)),
            ("accept layers", 100_000, lambda nodes: accept(pool, layers, nodes)),
            ("accept a fan", 100_000, lambda nodes: accept(pool, fan, nodes)),
            ("run a chain", 200, lambda nodes: run(pool, chain, nodes)),
            ("run layers", 2000, lambda nodes: run(pool, layers, nodes)),
            ("run layers of NOOP", 20_000, lambda nodes: run(pool, layers, nodes, "NOOP")),
        ]
        for label, largest, measure in cases:
            for nodes in (scaled(largest // 10, options.scale, 3), scaled(largest, options.scale, 3)):
                seconds = measure(nodes)
                print(f"{label:24}{nodes:10,}{seconds:10.2f}{1000 * seconds / nodes:12.3f}", flush=True)
        pool.check()


if __name__ == "__main__":
    main()
