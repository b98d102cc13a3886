from benchmarks.pools import running, until
from tests.caraway.language.expression_guards.test_containment import FAULTY
from tests.support.commands import archived, reaches, read, submit


def test_a_job_whose_evaluation_kills_a_process_is_held_and_the_pool_goes_on(kind, blank_home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", FAULTY["PYTHONPATH"])
    with running(kind, "NUM_CPUS = 2", blank_home) as pool:
        work = pool.scratch()
        lethal = submit(pool, work, "true", 'rank = strcat("ab", "ort")', "hold = true")
        pool.run("condor_release", lethal, check=False)  # the server may die before it has answered
        if kind == "caraway":  # one process is the whole server, and a service manager starts it again
            until(lambda: not pool.server.alive)
            pool.start()
        reaches(pool, f"{lethal}.0", "5")
        assert "has killed a process" in read(pool, f"{lethal}.0", "HoldReason")[0]
        assert archived(pool, f"{submit(pool, work, 'true')}.0", "ExitCode") == ["0"]
        pool.run("condor_rm", lethal)
        assert archived(pool, f"{lethal}.0", "JobStatus") == ["3"]
        pool.check()
