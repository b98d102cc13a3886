"""Caraway as a user installs it: outside the checkout, from the wheel or from a git URL."""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from benchmarks.pools import caraway, running
from console.launch import servers
from console.launch.up import main as up
from tests.support.commands import archived, submit
from tests.support.paths import ROOT

UV = Path(sys.executable).with_name("uv")


def call(*command, cwd=None):
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def from_wheel(folder):
    """uv builds the sdist, and then the wheel from that."""
    call(UV, "build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def from_git(folder):
    """A repository of the files as they are now, committed or not."""
    git = [
        "git",
        f"--git-dir={folder}/caraway.git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
    ]
    call(*git, "init", "--bare", cwd=folder)
    call(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    call(*git, f"--work-tree={ROOT}", "commit", "--message=All", cwd=ROOT)
    return f"git+file://{folder}/caraway.git"


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_installed_elsewhere_it_serves_pages_and_runs_a_job(source, tmp_path, monkeypatch):
    venv = tmp_path / "venv"
    call(UV, "venv", "--python", sys.executable, venv)
    pins = ["--constraint", ROOT / "requirements.txt"]
    call(UV, "pip", "install", "--python", venv, *pins, source(tmp_path), cwd=tmp_path)
    assert not list(venv.glob("bin/condor_*"))
    monkeypatch.setattr(caraway, "CARAWAY", str(venv / "bin/caraway"))
    monkeypatch.delenv("PYTHONPATH", raising=False)

    with running("caraway") as pool:
        where = pool.manage("shell", "-c", "import console; print(console.__file__)").split()[-1]
        assert Path(where).is_relative_to(venv)
        assets = re.findall(r'"(/static/[^"]+)"', fetch(f"{pool.url}/sign-in/"))
        assert {Path(asset).suffix for asset in assets} >= {".css", ".js", ".svg"}
        assert all(fetch(pool.url + asset) for asset in assets)
        work = pool.scratch()
        cluster = submit(pool, work, "echo installed > out")
        assert archived(pool, f"{cluster}.0", "ExitCode") == ["0"]
        assert (work / "out").read_text() == "installed\n"
        pool.check()


def test_each_browser_library_is_locked_by_version_and_hash_and_not_by_registry():
    wanted = json.loads((ROOT / "package.json").read_text())["dependencies"]
    locked = json.loads((ROOT / "package-lock.json").read_text())["packages"]
    for name, version in wanted.items():
        entry = locked[f"node_modules/{name}"]
        assert entry["version"] == version, "Give an exact version, and run `make pins`."
        assert entry["integrity"].startswith("sha512-")
    assert not any("resolved" in entry for entry in locked.values())


@pytest.mark.parametrize(("program", "package"), [("redis-server", "redis-server"), ("initdb", "postgresql")])
def test_full_names_the_package_of_a_missing_program(program, package, tmp_path, monkeypatch, capsys):
    which = servers.shutil.which
    monkeypatch.setattr(
        servers.shutil, "which", lambda name, path: name != program and which(name, path=path)
    )
    monkeypatch.setattr("os._exit", sys.exit)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("CARAWAY_HOME", str(tmp_path))
    monkeypatch.delenv("DATABASE_URL", raising=False)

    with pytest.raises(SystemExit, match="1"):
        up(["--full"])

    assert (
        f"needs the program {program}. Install it with: apt-get install {package}" in capsys.readouterr().err
    )
