"""Reading a requirements.txt or an environment.yml, and naming an environment by it."""

import shutil

import pytest

from caraway.agent.environments.content import digest
from caraway.errors import BadInput
from caraway.language import environment_files
from caraway.language.requirements_files import Line
from tests.support import packages

TEXTS = {
    "requirements.txt": "# Für die Tests\nsix==1.17 \\\n  --hash=sha256:00  # pinned\n",
    "environment.yml": "# Für die Tests\ndependencies:\n  - python=3.10\n  - pip:\n    - six\n",
}


def read(folder, text=None, name="requirements.txt", encoding="utf-8", **variables):
    if text is not None:
        (folder / name).write_bytes(text.encode(encoding))
    return environment_files.read(str(folder / name), str(folder), variables)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, encoding):
    plain = digest(read(tmp_path, TEXTS[name], name))
    assert digest(read(tmp_path, TEXTS[name].replace("\n", " \t\r\n"), name, encoding)) == plain


@pytest.mark.parametrize(("text", "line"), [
    ("six>=1 ; os_name == 'posix'", Line("six>=1 ; os_name == 'posix'")),
    ("-e git+https://example.org/a.git#egg=a", Line("git+https://example.org/a.git#egg=a")),
    ("a @ https://example.org/a.zip", Line("a @ https://example.org/a.zip")),
    ("-ihttps://${HOST}/simple", Line("--index-url https://example.org/simple")),
    ("-e lib", Line("", "HERE/lib", "", True)),
    ("./lib[gpu]; os_name == 'posix'", Line("", "HERE/lib", "[gpu] ; os_name == 'posix'", True)),
    ("a[gpu] @ file://HERE/my%20a.whl", Line("a[gpu] @ ", "HERE/my a.whl", "", True)),
    ("my a.whl --hash=sha256:00", Line("", "HERE/my a.whl", " --hash=sha256:00", True)),
    ("--prefer-binary --find-links=lib", Line("--find-links ", "HERE/lib")),
    ("-r requirements.txt\nsix", Line("six")),
])  # fmt: skip
def test_each_local_path_of_a_line_is_found(tmp_path, text, line):
    (tmp_path / "lib").mkdir()
    (tmp_path / "my a.whl").touch()
    recipe = read(tmp_path, text.replace("HERE", str(tmp_path)), HOST="example.org")
    assert recipe.pip.wanted == [line._replace(path=line.path.replace("HERE", str(tmp_path)))]


@pytest.mark.parametrize(("name", "text", "message"), [
    ("r.txt", "six\n-r base.txt", "line 2 of .*no file or folder 'base.txt'"),
    ("r.txt", "-r https://example.org/r.txt", "cannot be included by URL"),
    ("r.txt", "-r /dev/zero", "is not a file"),
    ("r.txt", "-e .", "holds the job's own folder"),
    ("r.txt", "--target /tmp", "'--target' is not an option"),
    ("r.txt", "-i https://${TOKEN}@example.org", "no variable TOKEN"),
    ("r.txt", "@EXPLICIT", "conda env export"),
    pytest.param("r.txt", "#" * 4_000_001, "larger than", id="large"),
    pytest.param("r.txt", "\n" * 100_000, "more than 100,000 lines", id="many lines"),
    pytest.param("r.txt", "-f " + "a" * 10_000, "more than 10,000 characters", id="long line"),
    ("e.yml", "dependencies:\n\t- six", "line 2 of .*not YAML"),
    pytest.param("e.yml", "[" * 900, "not YAML", id="deep"),
    ("e.yml", "dependancies: [six]", "no list named 'dependencies'"),
    ("e.yml", "dependencies: [[six]]", "plain line of text"),
    ("e.yml", "dependencies: [./six.conda]", "in a local channel"),
])  # fmt: skip
def test_what_cannot_be_done_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, text, name)


def test_the_pip_list_of_a_conda_file_brings_python(tmp_path):
    recipe = read(tmp_path, "dependencies: [python-dateutil, {pip: [six]}]", "e.yml")
    assert (recipe.conda.dependencies, recipe.pip.wanted) == (["python-dateutil", "python"], [Line("six")])


def test_the_digest_follows_what_is_built_from_and_not_where_it_is(tmp_path):
    here = tmp_path / "here"
    packages.project(here / "lib")
    wheel = packages.wheel(here, "tool")
    packages.wheel(here / "wheels")
    first = digest(read(here, f"./lib\n{wheel.name}\n-f wheels"))
    shutil.copytree(here, tmp_path / "there")
    packages.wheel(tmp_path / "there/lib/dist")
    assert digest(read(tmp_path / "there")) == first
    seen = {first}
    for change in (
        lambda: packages.project(here / "lib", words="other words"),
        lambda: packages.wheel(here, "tool", words="other words"),
        lambda: packages.wheel(here / "wheels", version="2.0"),
    ):
        change()
        seen.add(digest(read(here)))
    assert len(seen) == 4
