"""Each test makes the calls that a well-known tool makes, and reads the replies as that tool does."""

import re
import time

from benchmarks.pools import until
from tests.support.commands import statuses, write


def gate_of(work):
    """A shell command that returns once the test has created the file `gate`."""
    return f"until test -e {work}/gate; do sleep 0.2; done"


def test_nextflow_follows_a_job_in_the_nobatch_table(pool, work):
    write(work / ".command.run", f"#!/bin/bash\n{gate_of(work)}\necho -n 0 > .exitcode\n")
    text = (
        "universe = vanilla\nexecutable = .command.run\nlog = .command.log\ngetenv = true\n"
        "request_cpus = 2\nmachine_count = 1\nrequest_memory = 1 GB\nrequest_disk = 20 MB\n"
        "periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > 5400\nqueue\n"
    )
    write(work / ".command.condor", text)
    job = pool.run("condor_submit", "--terse", ".command.condor", cwd=work).stdout.split()[0]

    def states():
        lines = pool.rows("condor_q", "-nobatch")
        below = lines[next(n for n, line in enumerate(lines) if line.startswith(" ID ")) + 1 :]
        return {fields[0]: fields[5] for fields in map(str.split, below[: below.index("")])}

    until(lambda: states().get(job) == "R")
    (work / "gate").touch()
    until(lambda: job not in states())
    assert (work / ".exitcode").read_text() == "0"


def test_parsl_starts_a_pilot_job_and_forces_it_out_of_the_queue(pool, work):
    write(work / "block.sh", f'echo "$JOBNAME" > {work}/started\nexec sleep 300\n')
    text = (
        "universe = vanilla\nshould_transfer_files = YES\nwhen_to_transfer_output = ON_EXIT_OR_EVICT\n"
        f"Transfer_Executable = false\ntransfer_input_files = {work}/block.sh\nmachine_count = 1\n"
        f"output = {work}/block.out\nerror = {work}/block.err\nlog = {work}/block.log\n"
        "executable = /bin/bash\narguments = block.sh\nrequirements = \n+projectname = \n"
        "leave_in_queue = TRUE\n"
        "environment = \"JOBNAME='pilot.block-4'\"\n\nRequestMemory = 512\nRequestCpus = 2\n\nqueue\n"
    )
    lines = pool.run("condor_submit", write(work / "block.submit", text), cwd=work).stdout.splitlines()
    (line,) = [line for line in lines if line[:1].isdigit()]
    assert line[0] == "1"
    job = line.split()[5] + "0"
    until(lambda: pool.rows("condor_q", job, "-af:jr", "JobStatus") == [f"{job} 2"])
    until(lambda: (work / "started").exists() and (work / "started").read_text() == "pilot.block-4\n")
    pool.run("condor_rm", job)
    assert pool.rows("condor_q", job, "-af:jr", "JobStatus") == [f"{job} 3"]
    pool.run("condor_rm", "-forcex", job)
    until(lambda: not statuses(pool, job))


def test_galaxy_follows_a_job_in_its_log(pool, work):
    tool = write(work / "tool.sh", "#!/bin/sh\necho aligned\necho 'low coverage' >&2\n")
    text = (
        "universe = vanilla\ngetenv = true\nnotification = NEVER\nembed_metadata_in_job = True\n"
        f"executable = {tool}\noutput = {work}/tool.o\nerror = {work}/tool.e\nlog = {work}/tool.log\nqueue"
    )
    said = pool.run("condor_submit", write(work / "tool.desc", text)).stdout
    (work / "tool.desc").unlink()
    mark = re.search(r"submitted to cluster (\d+)\.", said)[1].zfill(3)
    assert (work / "tool.log").exists()
    until(lambda: f"005 ({mark}." in (work / "tool.log").read_text())
    assert f"001 ({mark}." in (work / "tool.log").read_text()
    assert ((work / "tool.o").read_text(), (work / "tool.e").read_text()) == ("aligned\n", "low coverage\n")


def test_dask_jobqueue_sizes_a_worker_by_its_own_attributes(pool, work):
    text = (
        '#!/usr/bin/env condor_submit\n\nMY.DaskWorkerName = "worker-$F(MY.JobId)"\nbatch_name = workers\n'
        "RequestCpus = MY.DaskWorkerCores\nRequestMemory = floor(MY.DaskWorkerMemory / 1048576)\n"
        'RequestDisk = floor(MY.DaskWorkerDisk / 1024)\nMY.JobId = "$(ClusterId).$(ProcId)"\n'
        "MY.DaskWorkerCores = 2\nMY.DaskWorkerMemory = 536870912\nMY.DaskWorkerDisk = 10240000\n\n"
        "Arguments = \"-c 'exec sleep 300'\"\nExecutable = /bin/sh\n\nQueue\n"
    )
    said = pool.run("condor_submit", write(work / "worker.sh", text), cwd=work).stdout
    job = re.search(r"submitted to cluster (\d+)", said)[1] + ".0"
    until(lambda: statuses(pool, job) == ["2"])
    shown = pool.rows("condor_q", job, "-af", "DaskWorkerName", "RequestCpus", "RequestMemory", "RequestDisk")
    assert shown == [f"worker-{job} 2 512 10000"]
    pool.run("condor_rm", job)
    until(lambda: not statuses(pool, job))


def test_open_ondemand_submits_by_flags_and_reads_the_job_and_the_machine(pool, work):
    script = write(work / "launch", f'echo "$1"\n{gate_of(work)}\n')
    (scheduler,) = pool.rows("condor_status", "-schedd", "-af", "Name")
    settings = (
        "priority=2 max_retries=0 allowed_execute_duration=3600 request_cpus=2 request_memory=2048 "
        f"output=output.txt error=error.txt log={work}/job.log initialdir={work} should_transfer_files=true "
        "universe=vanilla +OpenOnDemand=true notification=Never executable=/bin/bash"
    )
    flags = [word for setting in settings.split() for word in ("-a", setting)]
    flags = ["-batch-name", "notebook", "-name", scheduler, *flags, "-terse", "-", "-queue", "1"]
    text = f"arguments=launch lab\ntransfer_input_files={script}"
    began = int(time.time())
    said = pool.run("condor_submit", *flags, stdin=text).stdout
    cluster = re.search(r"\d+", said)[0]

    def job(*attributes):
        return pool.run(
            "condor_q", "-constraint", f"ClusterId == {cluster}", "-af", *attributes
        ).stdout.split()

    until(lambda: job("JobStatus", "JobBatchName", "AllowedExecuteDuration") == ["2", "notebook", "3600"])
    until(lambda: "\n001 (" in (work / "job.log").read_text())
    until(lambda: job("CpusProvisioned >= 2") == ["true"])
    queued, started, now = map(int, job("QDate", "JobCurrentStartDate", "ServerTime"))
    assert began <= queued <= started <= now <= time.time()
    machines = (
        "condor_status",
        "-af",
        "TotalSlotCPUs",
        "TotalSlotMemory",
        "CPUs < 15",
        "NumDynamicSlots > 0",
    )
    until(lambda: pool.rows(*machines, "-constraint", "DynamicSlot is undefined") == ["16 64000 true true"])
    pool.run("condor_hold", cluster)
    assert job("JobStatus") == ["5"]
    until(lambda: "\n012 (" in (work / "job.log").read_text())
    (work / "gate").touch()
    pool.run("condor_release", cluster)
    until(lambda: not job("JobStatus"))
    assert (work / "output.txt").read_text() == "lab\n"
