"""Two clusters, each of a held and an idle job, to try selections on."""

from tests.support.commands import NEVER_MATCHES, read

HELD_AND_IDLE = f"executable = /bin/true\n{NEVER_MATCHES}\nhold = $(held)\nqueue held in (true, false)"


def two_clusters(pool, work):
    """Queue A and B. The function returned runs a command, and gives its code and the jobs it changed."""
    names = {name: pool.submit(HELD_AND_IDLE, work) for name in "AB"}
    (owner,) = read(pool, f"{names['A']}.0", "Owner")
    jobs = {f"{cluster}.{proc}": f"{name}.{proc}" for name, cluster in names.items() for proc in (0, 1)}

    def snapshot():
        return set(pool.rows("condor_q", *names.values(), "-af:j", "JobStatus", "JobPrio", "Mark"))

    def run(line):
        before = snapshot()
        done = pool.run(*(word.format(**names, owner=owner) for word in line.split(" ")), check=False)
        return done.returncode, " ".join(sorted(jobs[row.split()[0]] for row in before - snapshot()))

    return run
