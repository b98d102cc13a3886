"""Jobs in images, with real Apptainer and Podman, on an agent with no server."""

import asyncio
import errno
import os
import pwd
import signal
import socket
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest

from caraway.agent.containers import nvidia, trial
from caraway.agent.reads import process_list
from caraway.agent.streams import ports
from caraway.errors import NotFound
from caraway.protocol import Container, Ending, MachineSettings
from caraway.protocol.hold_codes import HoldCode
from caraway.protocol.streams import Port
from tests.support import images
from tests.support.real_machine import RealMachine, cgroup_of
from tests.support.terminals import Terminal

RUNTIMES = {"Apptainer": images.APPTAINER, "Podman": "podman"}
NOBODY = pwd.getpwnam("nobody")
LOGIN = {"APPTAINER_DOCKER_USERNAME": images.USER, "APPTAINER_DOCKER_PASSWORD": images.PASSWORD}


def try_runtimes(machine, monkeypatch, programs):
    """What the machine advertises, by runtime."""
    monkeypatch.setenv(trial.CHOICE, programs)
    found = {}
    containers = machine.agent.runs.preparer.containers
    trials = machine.call(
        machine.agent.supervisor.loop.create_task, containers.advertise(Mock(set=found.__setitem__))
    )
    machine.until(trials.done)
    trials.result()
    return found


@pytest.fixture(params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture
def host(reachable_folder, runtime, monkeypatch):
    """A machine with one runtime, on this kernel only."""
    with RealMachine(reachable_folder) as machine:
        assert try_runtimes(machine, monkeypatch, RUNTIMES[runtime])[runtime].error == ""
        yield machine


@pytest.fixture
def folder(reachable_folder):
    return str(images.make_folder(reachable_folder / "image"))


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with closing(images.Registry(tmp_path_factory.mktemp("public") / "registry")) as started:
        yield started


@pytest.fixture(scope="module")
def private_registry(tmp_path_factory):
    with closing(
        images.Registry(tmp_path_factory.mktemp("private") / "registry", is_private=True)
    ) as started:
        yield started


@pytest.fixture(scope="module")
def built_sif(tmp_path_factory):
    return images.make_sif(tmp_path_factory.mktemp("sif") / "a.sif").read_bytes()


def inside(image, account=None, **fields):
    """The fields of a RunSpec, by default under a slot's uid."""
    return {"container": Container(image=image, **fields), "account": account}


def passes_signals_on(pids, job):
    """Podman begins to do so a moment after the container has started."""
    for pid in pids:
        with suppress(FileNotFoundError):
            if Path(f"/proc/{pid}/comm").read_text() == "podman\n":
                os.kill(int(pid), signal.SIGUSR2)
    return "heard" in job.output


def test_a_job_runs_as_its_account_in_its_cgroup_and_is_stopped_by_its_signal(
    machine, runtime, folder, monkeypatch
):
    capability = try_runtimes(machine, monkeypatch, RUNTIMES[runtime])[runtime]
    assert capability.error == "" and capability.detail[0].isdigit()
    attributes = capability.attributes
    assert attributes["HasContainer"] and attributes["HasDockerURL"] and attributes["HasSIF"]
    assert attributes.get("HasSingularity", False) == (runtime == "Apptainer")
    script = """
        trap 'echo caught; exit 7' USR1; trap 'echo heard' USR2
        cat /name; id -u; echo $$
        sleep 60 & while ! wait; do :; done
    """
    for account, uid in (("nobody", NOBODY.pw_uid), (None, None), ("root", 0)):
        job = machine.start(script, soft_signal=signal.SIGUSR1, grace_seconds=60, **inside(folder, account))
        name, inner_uid, pid = job.lines(3)
        run = machine.agent.runs.live[job.id]
        uid = run.loan.uid if run.loan else uid
        assert (name, int(inner_uid), os.stat(f"/proc/{pid}").st_uid) == ("busybox", uid, uid)
        for controller in ("memory", "pids"):
            assert cgroup_of(pid, controller).parent.name.startswith("caraway")
            members = (cgroup_of(pid, controller) / "cgroup.procs").read_text().split()
            assert len(members) > 1 and str(os.getpid()) not in members  # the runtime is there too
        if runtime == "Podman":
            machine.until(partial(passes_signals_on, members, job))
        machine.order(stop=[job.id])
        ended = job.wait()
        assert (ended.ending, ended.exit_code) == (Ending.STOPPED, 7) and "caught" in job.output
        assert not Path(f"/proc/{pid}").exists()


def test_a_job_has_its_scratch_folder_its_variables_and_no_more_of_the_machine(host, folder):
    (host.work / "input").write_text("given\n")
    script = f"""
        echo made > file; cat "$_CONDOR_SCRATCH_DIR/file" "$HOME/file"; cat
        touch /tmp/own /var/tmp/own /dev/shm/own /data/own; ls /tmp /data
        echo "$ODD"; echo $APPTAINER_BIND_TEST; echo "$1"; id -un
        test -e {host.work} || echo hidden; touch /name 2>/dev/null || echo read-only
    """
    odd = "a 'b' \"$(c)\"\nd"
    output = host.run(
        ["sh", "-c", script, "sh", "$HOME `x` *"],
        environment={"ODD": odd, "APPTAINER_BIND_TEST": "own", "APPTAINER_BIND": "/nowhere"},
        input=str(host.work / "input"),
        **inside(folder, "nobody", own_folders=["/data"]),
    )
    listing = "/data:\nown\n\n/tmp:\nown"
    assert output == f"made\nmade\ngiven\n{listing}\n{odd}\nown\n$HOME `x` *\nnobody\nhidden\nread-only\n"


def test_folders_are_where_the_job_and_the_admin_ask(host, folder):
    work = host.work / "a, b:c"
    work.mkdir(mode=0o755)
    (work / "data").write_text("shared\n")
    host.order(settings=MachineSettings(container_binds=(f"{host.work}:/bin/lab:ro", "/missing")))
    script = "pwd; echo $TMPDIR; cat data /bin/lab/a*/data; touch /bin/lab/new 2>/dev/null || echo read-only"
    output = host.run(script, directory=str(work), **inside(folder, target_directory="/srv"))
    assert output.split() == ["/srv", "/condor_scratch", "shared", "shared", "read-only"]


@pytest.mark.parametrize("runtime", ["Podman"])
def test_only_a_job_with_gpus_is_given_the_driver(host, folder, monkeypatch):
    """Apptainer finds the driver by itself, so it cannot be shown a stand-in."""
    (host.work / "nvidia0").write_text("device\n")
    (host.work / "libcuda.so.1").write_bytes(b"\x7fELF\x02")
    (host.work / "libnvidia-ml.so.1").write_bytes(b"\x7fELF\x01")
    (host.work / "cache").write_text("".join(f"{path}\0" for path in host.work.glob("lib*")))
    monkeypatch.setattr(nvidia, "DEVICES", f"{host.work}/nvidia*")
    monkeypatch.setattr(nvidia, "LOADERS_CACHE", host.work / "cache")
    script = 'cat $WORK/nvidia0 2>/dev/null && ls "$LD_LIBRARY_PATH"; true'
    assert host.run(script, gpus=["GPU-a"], **inside(folder)) == "device\nlibcuda.so.1\n"
    assert host.run(script, **inside(folder)) == ""


def test_an_admins_wrapper_runs_outside_the_container_and_can_add_variables(host, folder):
    wrapper = host.work / "wrapper"
    wrapper.write_text('#!/bin/sh\ntest -e /name || ADDED=outside exec "$@"\n')
    wrapper.chmod(0o755)
    host.order(settings=MachineSettings(job_wrapper=str(wrapper)))
    assert host.run("echo $ADDED; cat /name", **inside(folder)) == "outside\nbusybox\n"


def test_a_job_can_have_no_network(host, folder):
    assert host.run("grep -c : /proc/net/dev", **inside(folder, has_network=False)) == "1\n"


def test_a_port_is_reached_in_the_containers_own_network_and_the_machines_port_is_not(host, folder):
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        script = f"busybox nc -ll -p {port} -e cat /name"
        job = host.start(script, **inside(folder, "nobody", has_network=False))
        host.until(lambda: job.id in host.agent.runs.live and host.agent.runs.live[job.id].started_at)
        runs, request = host.agent.runs, Port(run=job.id, port=port)

        async def greeting():
            while True:
                with suppress(NotFound), await ports.connect(runs, runs.live[job.id], request) as connection:
                    return connection.recv(100)
                await asyncio.sleep(0.05)

        connecting = host.call(host.agent.supervisor.loop.create_task, greeting())
        host.until(lambda: connecting.done() or job.result.done())
        assert connecting.done() and connecting.result() == b"busybox\n", job.output


def test_exit_codes_are_the_jobs_own_even_those_that_runtimes_use(host, folder, runtime):
    jobs = {code: host.start(f"exit {code}", **inside(folder)) for code in (3, 125, 127, 255)}
    killed = host.start("kill -TERM $$; sleep 60", **inside(folder))
    for code, job in jobs.items():
        assert (job.wait().ending, job.wait().exit_code) == (Ending.EXITED, code)
    expected = (None, 15) if runtime == "Apptainer" else (143, None)
    assert (killed.wait().exit_code, killed.wait().signal) == expected


def test_a_job_that_never_starts_is_held_with_the_cause(host, folder):
    (host.work / "bad.sif").write_text("not an image")
    Path(folder, "script").write_text("#!/bin/bash\n")
    Path(folder, "script").chmod(0o755)
    cannot_run = HoldCode.FailedToCreateProcess
    cases = [
        ("/usr/bin/python3", folder, [cannot_run], "Failed to execute '/usr/bin/python3' in the image"),
        ("/script", folder, [cannot_run], "or its interpreter"),
        ("/name", folder, [cannot_run], f"errno {errno.EACCES}"),
        ("", folder, [cannot_run], "names no executable"),
        ("id", "/missing.sif", [HoldCode.InvalidDockerImage], "Cannot open the image '/missing.sif'"),
        (
            "id",
            f"{host.work}/bad.sif",
            [HoldCode.InvalidDockerImage, HoldCode.SingularityTestFailed],
            "bad.sif",
        ),
    ]
    jobs = [host.start([program], error="/dev/null", **inside(image)) for program, image, *_ in cases]
    for job, (*_, codes, words) in zip(jobs, cases, strict=True):
        failure = job.wait().failure
        assert failure.code in codes and words in failure.reason


def test_a_sif_file_gives_its_variables_and_its_runscript(host, built_sif):
    (host.work / "a.sif").write_bytes(built_sif)
    image = inside(str(host.work / "a.sif"))
    output = host.run("cat /name; echo $FROM_IMAGE $BOTH", environment={"BOTH": "job"}, **image)
    assert output == "sif\nimage job\n"
    assert host.run(["", "a  b"], **image) == "runscript a  b\n"


def test_an_image_is_fetched_once_for_all_users_and_keeps_its_entry_point(host, registry, runtime):
    name = runtime.lower()
    config = {"Entrypoint": ["echo", 'it\'s "$in"'], "Cmd": ["usual"], "Env": ["A=image", "B=image"]}
    image = registry.push(name, **config)
    script = "cat /name; echo $A $B"
    jobs = [host.start(script, owner=owner, environment={"B": "job"}, **inside(image)) for owner in "abc"]
    assert [(job.wait().failure, job.output) for job in jobs] == [(None, f"{name}\nimage job\n")] * 3
    for words, uses_entrypoint, expected in (
        ([""], False, "usual"),
        (["", "x"], False, "x"),
        (["y", "z"], True, "y z"),
    ):
        output = host.run(words, **inside(image, uses_entrypoint=uses_entrypoint))
        assert output == f'it\'s "$in" {expected}\n'
    assert registry.downloads(name) == 1

    registry.push(name, "newer")
    for fresh_for, expected in ((0, name), (7, "newer"), (7, "newer"), (0, "newer")):
        assert host.run("cat /name", **inside(image, fresh_for=fresh_for)) == f"{expected}\n"
    assert registry.downloads(name) == 1


def test_a_private_image_serves_only_the_user_who_logged_in(host, private_registry, runtime):
    name = runtime.lower()
    image = private_registry.push(name)
    for _ in range(2):
        assert host.run("cat /name", owner="ada", environment=LOGIN, **inside(image)) == f"{name}\n"
    assert private_registry.downloads(name) == 1
    [copy] = (host.folder / "agent/software").resolve().glob("*/*/root")
    wrong = LOGIN | {"APPTAINER_DOCKER_PASSWORD": "wrong-guess"}
    for environment in ({}, wrong):
        failure = (
            host.start("cat /name", owner="bob", environment=environment, **inside(image)).wait().failure
        )
        assert failure.code == HoldCode.InvalidDockerImage
        assert "auth" in failure.reason.lower() and "wrong-guess" not in failure.reason
    assert host.start(["cat", copy / "name"], owner="bob", account=None).wait().exit_code == 1
    assert host.start("id", owner="bob", **inside(str(copy))).wait().failure.subcode == errno.EACCES


def test_a_failed_fetch_gives_the_registrys_words_and_a_full_cache_drops_what_is_unused(
    host, registry, runtime
):
    name = f"late-{runtime.lower()}"
    image = f"docker://{registry.address}/{name}"
    failure = host.start("id", **inside(image)).wait().failure
    assert (failure.code, failure.blame) == (HoldCode.InvalidDockerImage, "job")
    assert f"Cannot fetch the image '{image}'" in failure.reason and "manifest unknown" in failure.reason
    registry.push(name)
    host.order(settings=MachineSettings(software_cache_mb=1))
    assert host.run("cat /name", **inside(image)) == f"{name}\n"
    host.until(lambda: not list((host.folder / "agent/software").resolve().glob("public/*")))


def test_a_runtime_that_does_not_work_is_not_advertised(reachable_folder, folder, monkeypatch):
    program = reachable_folder / "apptainer"
    program.write_text("#!/bin/sh\necho 'FATAL: no user namespaces' >&2; exit 255\n")
    program.chmod(0o755)
    with RealMachine(reachable_folder) as machine:
        capability = try_runtimes(machine, monkeypatch, str(program))["Apptainer"]
        assert (capability.error, capability.attributes) == ("FATAL: no user namespaces", {})
        assert "neither Apptainer nor Podman" in machine.start("id", **inside(folder)).wait().failure.reason


def test_a_command_and_a_shell_enter_the_jobs_own_container(host, folder):
    script = """
        id; pwd; cat /proc/self/cgroup /name /proc/net/dev; ls /tmp /dev/shm; echo $PATH $ODD $HOME; echo end
    """
    program = f"touch /tmp/own /dev/shm/too; {script} while [ ! -e go ]; do sleep 0.05; done; exit 3"
    for account in (None, "nobody", "root"):
        fields = inside(folder, account, target_directory="/srv", has_network=False)
        job = host.start(program, environment={"ODD": "a'b"}, **fields)
        assert Terminal(host, job, "cat /name").result() == "busybox\n"  # it waits for the container
        host.until(lambda job=job: job.output.endswith("a'b /srv\nend\n"))
        assert Terminal(host, job, script).result() == job.output
        shell = Terminal(host, job)
        shell.type("ls $(busybox tty) && echo $((6 * 7)) > /dev/tty; exit\n")
        assert "42\r" in shell.result()
        Terminal(host, job, "touch go").wait()
        assert job.wait().exit_code == 3

    Path(folder, "usr/bin/sh").unlink()
    job = host.start(["/bin/sleep", "60"], **inside(folder))
    assert Terminal(host, job, "read -r name < /name; echo $name").result() == "busybox\n"


def test_a_session_has_what_the_wrapper_set_and_the_containers_processes_are_listed(host, folder):
    wrapper = host.work / "wrapper"
    wrapper.write_text('#!/bin/sh\nexport SITE=here\nulimit -n 333\nexec nice -n 19 "$@"\n')
    wrapper.chmod(0o755)
    host.order(settings=MachineSettings(job_wrapper=str(wrapper)))
    job = host.start(["/bin/sleep", "60"], **inside(folder))
    script = "echo $SITE; ulimit -n; busybox cut -d ' ' -f 19 /proc/self/stat"
    assert Terminal(host, job, script).result().split() == ["here", "333", "19"]
    listed = process_list.of_run(job.id, host.agent.supervisor.connection.pid).processes
    assert "/bin/sleep 60" in [each.command for each in listed]
