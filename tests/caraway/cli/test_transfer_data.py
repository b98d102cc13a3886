from tests.support.commands import COMPLETED, lines_of, reaches, script


def test_a_backslash_in_a_constraint_is_just_a_backslash(pool, work):
    script(work / "job.sh", "echo made")
    lines = ["executable = job.sh", "output = out", r'+Place = "C:\temp"', "queue"]
    cluster = pool.submit("\n".join(lines), work, "-spool")
    reaches(pool, cluster, COMPLETED)
    missed = pool.run("condor_transfer_data", "-constraint", r'Place == "C:\other"', check=False)
    assert (missed.returncode, (work / "out").exists()) == (1, False)
    pool.run("condor_transfer_data", "-constraint", r'Place == "C:\temp"')
    assert lines_of(work / "out") == ["made"]
