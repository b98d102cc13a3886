"""Every command that acts on a pool takes --home."""

import os
from unittest import mock

import pytest

from console import management


@pytest.fixture(autouse=True)
def environment():
    with mock.patch.dict(os.environ):
        yield


@pytest.mark.parametrize("name", ["backup", "doctor", "add-machine", "take-over", "web", "changepassword"])
def test_help_shows_the_option(name, capsys):
    with pytest.raises(SystemExit):
        management._dispatch([name, "--help"])
    assert "--home HOME" in capsys.readouterr().out


def test_a_mistyped_home_is_named_and_not_made(tmp_path):
    with pytest.raises(management.ImproperlyConfigured, match=r"no pool in .*typo"):
        management._dispatch(["backup", "pool.zip", f"--home={tmp_path}/typo"])
    assert not (tmp_path / "typo").exists()
