"""The manual agrees with the code, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from benchmarks.pools.pool import clean_environment
from tests.support.manual import shows
from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")])
READ_BY_LIBRARIES = {"FORWARDED_ALLOW_IPS", "SSL_CERT_FILE"}


def test_the_tables_of_knobs_and_commands_are_those_that_make_docs_writes():
    command = [sys.executable, ROOT / "docs/generate.py", "--check"]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def documented_defaults():
    """Of each environment variable in the settings page."""
    text = (ROOT / "docs/reference/settings.md").read_text().partition("## Knobs")[0]
    rows = re.findall(r"^\| (`.+?) \| (.+?) \|", text, re.MULTILINE)
    return {name: default for names, default in rows for name in re.findall(r"`(\w+)`", names)}


def test_the_settings_page_lists_each_variable_that_the_code_reads_and_no_other():
    modules = [
        path for package in ("caraway", "console", "scheduler") for path in (ROOT / package).rglob("*.py")
    ]
    source = "".join(path.read_text() for path in modules)
    # As a dictionary's key, an XDG variable is being set for another program
    read = set(re.findall(r'"(CARAWAY_[A-Z_]+|XDG_[A-Z_]+(?!":)|DATABASE_URL|REDIS_URL)"', source))
    assert set(documented_defaults()) == read | READ_BY_LIBRARIES


def test_the_settings_page_gives_the_defaults_that_the_server_has(tmp_path):
    settings = {
        "CARAWAY_DEBUG": "DEBUG",
        "CARAWAY_LOG_FORMAT": "LOG_FORMAT",
        "CARAWAY_LOG_LEVEL": "LOGGING['loggers']['scheduler']['level']",
        "CARAWAY_REQUESTS_PER_MINUTE": "REQUESTS_PER_MINUTE",
        "CARAWAY_HOME": "'~' / HOME.path.relative_to(HOME.path.home())",
        "CARAWAY_SPOOL": "MEDIA_ROOT.relative_to(HOME.path)",
    }
    code = f"from console.settings import *; print({', '.join(settings.values())})"
    environment = clean_environment() | {"HOME": str(tmp_path)}
    defaults = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()
    assert [documented_defaults()[name].strip("`") for name in settings] == defaults


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/**/*.md")) - {target for target, _ in links(index)} == {index}


def test_pages_that_the_code_names_exist():
    patterns = ["caraway/**/*.py", "console/**/*.py", "scheduler/**/*.py", "benchmarks/**/*.py", "deploy/*.*"]
    text = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", text))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize(
    ("promised", "is_shown"),
    [("a\nc 3", True), ("b ...", True), ("c 3\na", False), ("b", False), ("a\na", False)],
)
def test_a_guides_output_must_come_in_whole_lines_and_in_order(promised, is_shown):
    assert shows("a\nb 2\nc 3\n", promised) == is_shown
