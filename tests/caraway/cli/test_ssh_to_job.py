import pytest

from caraway.cli.local_terminal import Escape
from caraway.cli.main import main


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "Name one job"),
        (["alice"], "Name one job"),
        (["-n", "5.0", "hostname"], "short for -name"),
        (["-ssh", "sftp", "5.0"], "rsync -e"),
        (["-X", "5.0"], "no X11"),
        (["5.0", "echo", "x" * 100_000], "longer than"),
        (["5.0", "echo", "\udcff"], "UTF-8"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(words, cause, capsys):
    assert main(["condor_ssh_to_job", *words]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "passed"),
    [
        ([b"cd ~.\r"], [b"cd ~.\r"]),
        ([b"~", b"/bin"], [b"", b"~/bin"]),
        ([b"~~."], [b"~."]),
        ([b"ls\r~", b"."], [b"ls\r", None]),
    ],
)
def test_only_a_tilde_that_begins_a_line_is_an_escape(typed, passed):
    escape = Escape()
    assert [escape.filter(keys) for keys in typed] == passed
