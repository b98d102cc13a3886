"""Container jobs from submit to exit, on a pool whose machines have Apptainer, Podman and neither."""

import html
from contextlib import closing

import pytest

from benchmarks.pools import running, until
from tests.support import images
from tests.support.app_jobs import files_after, start_app
from tests.support.commands import HELD, archived, lines_of, reaches, read, script
from tests.support.manual import blocks
from tests.support.on_pty import OnPty

ON_PODMAN = 'requirements = Machine == "podman"'
ON_APPTAINER = "requirements = HasSingularity"


@pytest.fixture(scope="module")
def pool(kind, blank_home):
    """Only the machine with Apptainer shares the access point's files."""
    with running(kind, "NUM_CPUS = 2", blank_home) as pool:
        [domain] = set(pool.rows("condor_status", "-af", "FileSystemDomain"))
        choice = "CARAWAY_CONTAINER_RUNTIMES"
        pool.add_agent(
            "apptainer", through=("env", f"{choice}={images.APPTAINER}"), file_system_domain=domain
        )
        pool.add_agent("podman", through=("env", f"{choice}=podman"))
        able = ("condor_status", "-constraint", "HasContainer", "-af", "Machine")
        until(lambda: set(pool.rows(*able)) == {"apptainer", "podman"}, every=0.1)
        yield pool
        pool.check()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with closing(images.Registry(tmp_path_factory.mktemp("public") / "registry")) as started:
        yield started


def submit(pool, work, *lines, flags=()):
    return pool.submit("\n".join(["output = out", "error = err", *lines, "queue"]), work, *flags)


def cached(pool, machine):
    return set((pool.home.parent / machine / "software").resolve().glob("*/*/image"))


def test_the_manuals_job_runs_in_its_image_and_its_page_says_so(pool, work, registry):
    image = registry.push("manual")
    [text] = [text for text in blocks("docs/reference/software.md", "submit") if "container_image" in text]
    script(work / "train.sh", "cat /name > model; exit 3")
    cluster = pool.submit(text.replace("docker://python:3.12", image), work)
    assert archived(pool, cluster, "ExitCode") == ["3"]
    assert lines_of(work / "model") == ["manual"]
    assert f"<dt>Image</dt><dd><code>{image}</code>" in pool.page(f"/jobs/{cluster}.0/")


def test_a_docker_job_needs_no_executable_and_can_be_run_again(pool, work, registry):
    image = registry.push("entry", Entrypoint=["echo", "entry"]).removeprefix("docker://")
    cluster = submit(
        pool, work, "universe = docker", f"docker_image = {image}", "arguments = point", ON_PODMAN
    )
    assert archived(pool, cluster, "ExitCode") == ["0"]
    assert lines_of(work / "out") == ["entry point"]
    form = html.unescape(pool.page(f"/submit/?from={cluster}.0"))
    assert f"docker_image = {image}" in form and "HasDocker" not in form


def test_a_folder_is_sent_with_its_links_once_and_again_when_it_changes(pool, work):
    images.make_folder(work / "image")
    script(work / "job.sh", "cat /name; ls > listing")
    before = cached(pool, "podman")
    for name, copies in (("busybox", 1), ("busybox", 1), ("changed", 2)):
        if name == "changed":
            (work / "image/name").write_text(name)
        cluster = submit(pool, work, "container_image = image", "executable = job.sh", ON_PODMAN)
        assert archived(pool, cluster, "ExitCode") == ["0"]
        assert (lines_of(work / "out"), len(cached(pool, "podman") - before)) == ([name], copies)
    assert "image" not in lines_of(work / "listing")
    assert not (work / ".container").exists()


def test_a_sif_file_is_used_in_place_or_spooled(pool, work):
    images.make_sif(work / "a.sif")
    cluster = submit(
        pool, work, f'+SingularityImage = "{work}/a.sif"', "shell = cat /name; pwd", ON_APPTAINER
    )
    assert archived(pool, cluster, "ExitCode") == ["0"]
    assert lines_of(work / "out") == ["sif", str(work)]
    (work / "data").write_text("sent\n")
    for flags in ([], ["-send", "data", "-requirements", 'Machine == "podman"']):
        command = ["caraway", "run", "-image", "a.sif", *flags, "--", "cat", "/name", "data", "-"]
        assert pool.run(*command, cwd=work, stdin="piped\n").stdout == "sif\nsent\npiped\n"
    by_url = ["caraway", "run", "-image", f"file://{work}/a.sif", "--", "cat", "/name"]
    assert pool.run(*by_url, cwd=work).stdout == "sif\n"


@pytest.mark.parametrize("machine", ["apptainer", "podman"])
def test_run_in_a_terminal_gives_the_containers_program_one(pool, work, machine):
    images.make_folder(work / "image")
    flags = ["-image", "image", "-send", "image/name", "-requirements", f'Machine == "{machine}"']
    body = "trap 'exit 4' INT; busybox stty size; read -r word < /dev/tty; echo got-$word; read -r more"
    with OnPty("caraway", "run", *flags, "sh", "-c", body, env=pool.env, cwd=work, size=(31, 99)) as terminal:
        terminal.expect("31 99")
        terminal.type("rye\n")
        terminal.expect("got-rye")
        terminal.type("\x03")
        assert terminal.wait() == 4


def test_machines_advertise_their_runtimes_versions(pool):
    for machine, attribute in (("apptainer", "SingularityVersion"), ("podman", "DockerVersion")):
        [version] = set(pool.rows("condor_status", machine, "-af", attribute))
        assert version.startswith(f"{machine} version ")


def test_a_failed_fetch_holds_the_job_until_it_is_released(pool, work, registry):
    lines = [
        f"container_image = docker://{registry.address}/late",
        "executable = /bin/cat",
        "arguments = /name",
    ]
    cluster = submit(pool, work, *lines)
    reaches(pool, cluster, HELD)
    code, reason = read(pool, cluster, "HoldReasonCode", "HoldReason")
    assert code == "35" and "manifest unknown" in reason
    registry.push("late")
    pool.run("condor_release", cluster)
    assert archived(pool, cluster, "ExitCode") == ["0"]
    assert lines_of(work / "out") == ["late"]


def test_a_new_agent_takes_a_container_over_and_starts_it_again_after_a_checkpoint(pool, work, registry):
    body = (
        "test -e saved && exec cat /name; touch saved; until test -e $WORK/gate; do sleep 0.1; done; exit 85"
    )
    meddling = "rm .container/start.sh; /bin/busybox ln -s $WORK/begun .container/start.sh"
    script(work / "job.sh", f"touch $WORK/begun; {meddling}; {body}")
    lines = [
        f"container_image = {registry.push('steps')}",
        "executable = job.sh",
        "checkpoint_exit_code = 85",
    ]
    cluster = submit(
        pool, work, *lines, f"environment = WORK={work}", f'+SingularityBind = "{work}"', ON_PODMAN
    )
    until((work / "begun").exists, every=0.1)
    pool.run("caraway", "agent", "--home", pool.home.parent / "podman", "--restart")
    (work / "gate").touch()
    assert archived(pool, cluster, "ExitCode", "NumJobStarts") == ["0", "1"]
    assert lines_of(work / "out") == ["steps"]
    assert (work / "begun").read_text() == ""  # the agent wrote nothing through the job's link


@pytest.mark.once("containers are the agent's work")
def test_an_app_runs_in_its_image_and_says_if_the_image_lacks_it(pool, registry):
    choices = {"image": registry.push("desk"), "folder": "new", "memory": "100 MB"}
    label = start_app(pool, "terminal", **choices)
    assert pool.run("condor_ssh_to_job", label, "cat /name | tee ~/seen").stdout.split() == ["desk"]
    assert files_after(pool, label, "end") == ["seen", "terminal.log"]
    label = start_app(pool, "jupyterlab", state="failed", **choices)
    assert "jupyter-lab is not installed" in pool.page(f"/jobs/{label}/error-tail/")
