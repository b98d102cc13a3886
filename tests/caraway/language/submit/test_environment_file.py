"""The command environment_file."""

import pytest

from tests.support import packages

LINE = "environment_file = requirements.txt"


@pytest.fixture(autouse=True)
def files(submitter):
    (submitter.folder / "requirements.txt").write_text("six\n")
    (submitter.folder / "environment.yml").write_text("dependencies: [six]\n")


@pytest.mark.parametrize(("name", "builder"), [("requirements.txt", "Uv"), ("environment.yml", "Micromamba")])
def test_a_job_asks_for_a_machine_with_its_builder(submitter, name, builder):
    assert f"(TARGET.Has{builder})" in submitter.ad(f"environment_file = {name}")["Requirements"]


def test_a_bare_executable_is_the_environments_unless_there_is_such_a_file(submitter):
    ad = submitter.ad(f"{LINE}\nexecutable = pytest")
    assert (ad["Cmd"], ad["TransferExecutable"]) == ('"pytest"', "false")
    (submitter.folder / "pytest").write_text("#!/bin/sh\n")
    assert submitter.ad(f"{LINE}\nexecutable = pytest")["Cmd"] == f'"{submitter.folder}/pytest"'


def test_the_files_that_it_names_by_relative_paths_are_inputs(submitter):
    wheel = packages.wheel(submitter.folder)
    (submitter.folder / "requirements.txt").write_text("-r base.txt\n-r /only/on/machines.txt\n")
    (submitter.folder / "base.txt").write_text("-f .\n-i https://${TOKEN}@example.org\n")
    assert submitter.ad(LINE)["EnvironmentInputs"] == f'"base.txt,{wheel.name}"'


@pytest.mark.parametrize("program", ["/usr/bin/python3\ntransfer_executable = false", "train.py"])
def test_a_python_that_is_not_the_environments_draws_a_warning(submitter, program):
    (submitter.folder / "train.py").write_text("#!/usr/bin/python3 -u\n")
    (warning,) = submitter.expand(f"{LINE}\nexecutable = {program}\nqueue 2").warnings
    assert "/usr/bin/python3 lacks the packages of requirements.txt" in warning


@pytest.mark.parametrize(("lines", "cause"), [
    ("environment_file = none.txt", "No such file"),
    ("environment_file = pyproject.toml", "uv export"),
    ("environment_file = https://example.org/r.txt", "not a URL"),
    (f"{LINE}\ncontainer_image = docker://python", "either an image or an environment"),
    (f'{LINE}\n+SingularityImage = "/images/a.sif"', "either an image or an environment"),
    (f"{LINE}\nuniverse = grid\ngrid_resource = condor a b", "only this pool's machines"),
    (f"{LINE}\nexecutable = ./none.sh", "does not exist"),
])  # fmt: skip
def test_what_no_machine_could_build_is_refused(submitter, lines, cause):
    assert cause in submitter.refusal(f"{lines}\nqueue").cause
