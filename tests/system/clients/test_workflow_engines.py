"""Real Snakemake and real Parsl, unmodified, each running a small workflow on the pool."""

import json

import pytest

from tests.support.commands import REMOVED, archived, needs, python, script

pytestmark = pytest.mark.once("these programs only run commands that have tests of their own")

SNAKEFILE = """
rule total:
    input: expand("squares/{n}.txt", n=(3, 4))
    output: "total.txt"
    shell: "echo $(($(cat {input} | paste -sd+))) > {output}"

rule square:
    output: "squares/{n}.txt"
    threads: 2
    shell: "echo $(({wildcards.n} * {wildcards.n})) > {output}"
"""

# What a Snakemake profile for HTCondor holds: a command that submits a job script, and one that reports.
SUBMIT = """cp "$2" "job-$$.sh"
condor_submit -terse executable="job-$$.sh" request_cpus="$1" getenv=true should_transfer_files=NO \\
    batch_name=snakemake output="job-$$.out" error="job-$$.err" /dev/null -queue 1 | cut -d' ' -f1"""
STATUS = """[ -n "$(condor_q "$1" -af JobStatus)" ] && { echo running; exit; }
case $(condor_history "$1" -limit 1 -af ExitCode) in
    0) echo success ;; "") echo running ;; *) echo failed ;;
esac"""


@needs("snakemake", "snakemake_executor_plugin_cluster_generic")
def test_snakemake_runs_each_rule_as_a_job(pool, work):
    (work / "Snakefile").write_text(SNAKEFILE)
    python(
        pool, work, "-m", "snakemake", "--executor", "cluster-generic", "--jobs", 2,
        "--cluster-generic-submit-cmd", f"{script(work / 'submit.sh', SUBMIT)} {{threads}}",
        "--cluster-generic-status-cmd", script(work / "status.sh", STATUS),
        "--cluster-generic-cancel-cmd", "condor_rm",
        "--seconds-between-status-checks", 1,
    )  # fmt: skip
    assert (work / "total.txt").read_text() == "25\n"
    mine = f'JobBatchName == "snakemake" && Iwd == "{work}"'
    ran = pool.rows("condor_history", "-constraint", mine, "-af", "RequestCpus", "ExitCode")
    assert ran == ["1 0", "2 0", "2 0"]


PARSL = """
import json, os
import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider

tools = os.path.dirname(parsl.__path__[0]).partition("/lib/")[0] + "/bin"
os.environ["PATH"] += os.pathsep + tools
provider = CondorProvider(
    init_blocks=1, max_blocks=1, cores_per_slot=2, mem_per_slot=1, environment={"COURSE": "algebra"},
    worker_init=f"export PATH={tools}:$PATH",
)
executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=2, provider=provider)

@parsl.python_app
def square(n):
    return n * n

@parsl.python_app
def report(inputs):
    import os
    return sum(inputs), os.environ["COURSE"]

with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    answer = report(inputs=[square(n) for n in range(1, 5)]).result(timeout=90)
    (job,) = provider.resources
    (status,) = provider.status([job])
print(json.dumps([job, status.state.name, *answer]))
"""


@needs("parsl")
def test_parsl_computes_on_a_pilot_job_and_removes_it(pool, work):
    (work / "flow.py").write_text(PARSL)
    job, *outcome = json.loads(python(pool, work, "flow.py").stdout.splitlines()[-1])
    assert outcome == ["RUNNING", 30, "algebra"]
    assert archived(pool, job, "JobStatus", "RequestCpus", "RequestMemory") == [REMOVED, "2", "1024"]
