"""With a real Caraway pool: a DAG whose node runs in HTCondor, and workers that die in mid-launch."""

import signal

import pytest

from benchmarks.pools import until
from benchmarks.pools.attached_site import attach
from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.cloud import KEY_ID, SECRET, running_cloud
from tests.support.commands import COMPLETED, REMOVED, RUNNING, archived, populate, reaches, read, script

pytestmark = [
    pytest.mark.long,
    pytest.mark.once("a worker runs beside the stopped pool, which takes SQLite"),
    pytest.mark.config("NUM_CPUS = 2\nGRIDMANAGER_JOB_PROBE_INTERVAL = 1\nGRID_ALLOWED_HOSTS = 127.0.0.1"),
]

# It queues a job and launches it, and is killed as the named call returns
DOOMED_WORKER = """
import os, signal
from django.utils.module_loading import import_string
from scheduler.accounts import keys
from scheduler.remote.grid import manager
from scheduler.submit.clusters import submit
from caraway.language.submit import parse
from scheduler.models import User

user = User.objects.get(is_superuser=True)
keys.save_ec2(user, {key_id!r}, {secret!r})
submit(user, parse({description!r}))
owner, method, *arguments = {last_call!r}.split()
real = getattr(import_string(owner), method)

def fatal(self, *given, **named):
    result = real(self, *given, **named)
    if list(given[: len(arguments)]) == arguments:
        os.kill(os.getpid(), signal.SIGKILL)
    return result

setattr(import_string(owner), method, fatal)
manager.poll()
"""


def die_launching(pool, description, last_call):
    pool.stop()
    code = DOOMED_WORKER.format(description=description, last_call=last_call, key_id=KEY_ID, secret=SECRET)
    died = pool.run(CARAWAY, "shell", "-c", code, check=False)
    assert died.returncode == -signal.SIGKILL, died.stderr


def in_htcondor(site):
    return f"universe = grid\ngrid_resource = condor {site.schedd} {site.collector}\n"


def test_a_worker_killed_before_it_records_a_launch_leaves_one_instance(pool):
    with running_cloud() as cloud:
        die_launching(pool, cloud.description(), "scheduler.remote.backends.ec2.Ec2 launch")
        (name,) = cloud.instances()
        pool.start()
        reaches(pool, "1.0", RUNNING)
        assert read(pool, "1.0", "EC2InstanceName") == [name] == list(cloud.instances())
        pool.run("condor_rm", "1.0")
        assert (archived(pool, "1.0", "JobStatus"), cloud.state(name)) == ([REMOVED], "terminated")


def test_a_worker_killed_before_it_records_a_launch_leaves_one_remote_job(pool, site):
    def there():
        return site.rows("condor_q", "-af:j", "JobStatus")

    attach(pool, site, mirrored=False)
    description = f"{in_htcondor(site)}executable = /bin/sleep\narguments = 600\nqueue"
    for job, last_call, is_whole in (
        ("1.0", "scheduler.remote.backends.condor.Condor launch", True),
        ("2.0", "scheduler.remote.htcondor.bindings_client.BindingsClient call submit", False),
    ):
        die_launching(pool, description, last_call)
        (made,) = (row.split()[0] for row in there())
        pool.start()
        reaches(pool, job, RUNNING)
        remote = read(pool, job, "GridJobId")[0].split()[-1]
        until(lambda: there() == [f"{remote} {RUNNING}"])  # noqa: B023
        assert (remote == made) == is_whole
        if not is_whole:
            assert archived(site, made, "JobStatus", "NumJobStarts") == [REMOVED, "0"]
        pool.run("condor_rm", job)
        archived(pool, job, "JobStatus")
        assert not there()


def test_a_dag_node_runs_in_htcondor_on_its_parents_files(pool, work, site):
    attach(pool, site)
    script(work / "shout.sh", "tr a-z A-Z <words >loud; cat; echo warned >&2; pwd >where")
    files = {
        "greeting": "hello\n",
        "first.sub": "executable = /bin/echo\narguments = ocean\noutput = words\nqueue",
        "far.sub": f"{in_htcondor(site)}executable = shout.sh\ntransfer_input_files = words\n"
        "input = greeting\noutput = far.out\nerror = far.err\nlog = job.log\nqueue",
        "last.sub": "executable = /bin/cat\narguments = loud\noutput = result\nqueue",
        "all.dag": "JOB A first.sub\nJOB B far.sub\nJOB C last.sub\nPARENT A CHILD B\nPARENT B CHILD C\n",
    }
    populate(work, files)
    pool.run("condor_submit_dag", "all.dag", cwd=work)
    assert until(lambda: read(pool, "1.0", "JobStatus", "ExitCode", tool="condor_history"), 90) == [
        COMPLETED,
        "0",
    ]
    outputs = [(work / name).read_text() for name in ("result", "far.out", "far.err")]
    assert outputs == ["OCEAN\n", "hello\n", "warned\n"]
    assert (work / "where").read_text().startswith(str(site.home / "execute"))
    assert not list(work.glob("_c*"))
