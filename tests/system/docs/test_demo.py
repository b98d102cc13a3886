import re
import shlex
from pathlib import Path

import psutil

from benchmarks.pools import Pool, until
from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.pool import clean_environment, sourced
from benchmarks.pools.process import Process


def test_the_demo_shows_every_state_and_leaves_nothing_behind(tmp_path):
    real = {"CARAWAY_HOME": str(tmp_path / "real"), "DATABASE_URL": f"sqlite:///{tmp_path}/real.db"}
    demo = Process([CARAWAY, "demo", "--port", 0], clean_environment() | real, tmp_path / "demo.log")
    try:
        until(lambda: "Ctrl-C" in demo.output() or not demo.alive, 180)
        assert demo.alive, demo.output()
        script = Path(*shlex.split(re.search(r"run:  \. (.*)", demo.output())[1]))
        pool = Pool("caraway", script.parent, sourced(script))

        def seen(tool, *arguments):
            return set(
                pool.rows(tool, "-allusers", *arguments)
                if tool == "condor_q"
                else pool.rows(tool, *arguments)
            )

        until(lambda: seen("condor_status", "-af", "Machine") == {"login", "node1", "node2", "node3"})
        until(lambda: seen("condor_q", "-af", "JobStatus") >= {"1", "2", "5"}, 90, 1)
        until(lambda: seen("condor_history", "-af", "ExitCode") == {"0", "1"}, 90, 1)
        until(lambda: "tile6" in seen("condor_q", "-af", "DAGNodeName"), 90, 1)
        until(lambda: seen("condor_q", "-af", "AcctGroup") >= {"biology", "earth", "teaching"}, 90, 1)
        started = psutil.Process(demo.pid).children(recursive=True)
        demo.stop()
        assert not psutil.wait_procs(started, 20)[1]
        assert not script.parent.exists()
        assert [path.name for path in tmp_path.iterdir()] == ["demo.log"]
        assert "Traceback" not in demo.output()
    finally:
        demo.close()
