"""What every command has in common: -help, a quick start, and a clear error when the pool is unreachable."""

import json
import socket
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caraway.cli.main import main
from caraway.cli.output import escape_controls
from caraway.cli.registry import COMMANDS
from caraway.client import light_json

ASKING = [
    "condor_q", "condor_q -af ProcId", "condor_q -json", "condor_q -totals", "condor_q -nobatch 5",
    "condor_history", "condor_history -json", "condor_status", "condor_rm -all", "condor_hold 5.0",
    "condor_qedit 5 A 1", "condor_prio +1 5", "condor_config_val MEMORY", "condor_watch_q", "condor_tail 5.0",
    "condor_submit executable=/bin/true -queue 1", "run true",
]  # fmt: skip


@pytest.fixture
def port(monkeypatch):
    """A socket that is ours, and that refuses connections until it is told to listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CARAWAY_URL", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        monkeypatch.setenv("CARAWAY_TOKEN", "token")
        yield reserved


@pytest.mark.parametrize("name", COMMANDS)
def test_help_needs_no_pool(name, capsys):
    with pytest.raises(SystemExit) as ended:
        main([name, "-help"])
    assert ended.value.code == 0
    assert name in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize("line", ASKING)
def test_a_command_reports_an_unreachable_pool_and_prints_no_queue(port, capsys, line):
    assert main(line.split()) == 1
    printed, complaint = capsys.readouterr()
    assert printed == ""
    assert "Cannot reach the pool at http://127.0.0.1" in complaint


@pytest.mark.parametrize(("answer", "cause"), [
    (b"", "closed the connection"),
    (b"SSH-2.0\r\n", "does not speak HTTP"),
    (b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"rows": []', "cut short"),
    (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n", "cut short"),
    (b"HTTP/1.1 200 OK\r\n\r\n<html>", "not a Caraway pool"),
    (b'HTTP/1.1 200 OK\r\n\r\n{"rows": [', "not a Caraway pool"),
    (b'HTTP/1.1 200 OK\r\n\r\n{"rows', "not a Caraway pool"),
    (b"HTTP/1.1 502 Bad Gateway\r\n\r\n<html>", "status 502"),
])  # fmt: skip
def test_half_an_answer_never_passes_for_an_empty_queue(port, answer, cause):
    def serve():
        connection, _ = port.accept()
        with connection:
            connection.sendall(answer)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(4096):
                pass

    port.listen()
    threading.Thread(target=serve, daemon=True).start()
    done = in_a_new_python("sys.exit(main(['condor_q', '5', '-af', 'ProcId']))")
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def in_a_new_python(statements):
    program = f"import sys; sys.path = {sys.path!r}; from caraway.cli.main import main; {statements}"
    return subprocess.run([sys.executable, "-IS", "-c", program], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("line", ["condor_q -af ProcId", "condor_history", "condor_release 5"])
def test_everyday_commands_load_no_slow_module(port, line):
    loaded = in_a_new_python(f"main({line.split()}); print(*sys.modules)").stdout.split()
    assert "caraway.client.transport" in loaded
    assert not {"re", "json", "socket", "typing", "enum", "classad2", "django"}.intersection(loaded)


def test_condor_submit_leaves_expressions_and_environments_to_the_server(port):
    line = ["condor_submit", "executable=/bin/true", "requirements=Memory > 5", "-queue", "1"]
    loaded = in_a_new_python(f"main({line}); print(*sys.modules)").stdout.split()
    assert {"caraway.language.submit.local_files", "caraway.client.transport"} <= set(loaded)
    assert not {"classad2", "yaml", "urllib3", "django"}.intersection(loaded)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8))
def test_light_json_agrees_with_json(value):
    assert json.loads(light_json.dumps(value)) == value
    assert light_json.loads(json.dumps(value, ensure_ascii=False).encode()) == value


def test_control_characters_are_escaped_and_other_text_is_kept():
    assert escape_controls("a\x1b[2J\x9b\r\udcff\té\u00a0\n") == "a\\033[2J\\233\\015\\377\té\u00a0\n"
