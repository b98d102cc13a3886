"""The agent's transfers by URL, with servers on loopback."""

import asyncio
import socket
from unittest.mock import Mock

import boto3
import pytest
from moto.server import ThreadedMotoServer

from caraway.agent.accounts import Account, AccountFinder, describe_accounts
from caraway.agent.files.credentials import CredentialReader
from caraway.agent.runs.live_run import Run
from caraway.agent.runs.setup import Setup
from caraway.agent.urls import built_in, plugins, run_urls, s3
from caraway.agent.urls.errors import TryFailed, UrlError
from caraway.agent.urls.plugin_ads import parse_ads
from caraway.agent.urls.web import _redirected
from caraway.language.credential_names import KEY_ID, SECRET_KEY, TOKEN
from caraway.protocol import Credentials, MachineSettings, Moved, RunSpec, Source, UrlInput, UrlTransfer
from caraway.transfer import reader
from caraway.transfer.bundles import FileError
from tests.support.commands import script
from tests.support.file_server import CUT, running_file_server
from tests.support.receivers import Authority


@pytest.fixture
def mover(tmp_path, monkeypatch):
    """mover(plan) moves the files of a run in tmp_path, with no pauses. `secrets` are its credentials."""
    monkeypatch.setattr(run_urls, "PAUSES", (0, 0))

    def make(plan, **secrets):
        for command, data in secrets.items():
            (tmp_path / command).write_bytes(data)
        sources = tuple(Source(str(tmp_path / command), command) for command in secrets)
        spec = RunSpec(id=1, job="1.0", credentials=Credentials(sources=sources, origin="", check_seconds=1))
        run = Run(spec, account=Account("own", None, None), folder=str(tmp_path))
        setup = Setup(run, Mock(), Mock(), Mock(), Mock())
        machine = plugins.MachinePlugins(Mock())
        return run_urls.RunUrls(plan, setup, machine, CredentialReader(run, Mock()), Mock(), Mock())

    return make


@pytest.fixture
def web():
    with running_file_server() as server:
        yield server


def fetching(url):
    return UrlTransfer(inputs=[UrlInput(url, "file")])


@pytest.mark.parametrize(
    ("faults", "cause", "requests"),
    [
        ([503] * 9, "HTTP 503 Service Unavailable (tried 3 times)", 3),
        ([401], "HTTP 401 Unauthorized", 1),
        (["file:///etc/hostname"], "something that is not a web address", 1),
        (["/file"] * 99, "redirects more than 20 times", 21),
    ],
)
def test_only_a_failure_that_may_pass_is_tried_again(mover, web, faults, cause, requests):
    web.faults["/file"] = faults
    with pytest.raises(UrlError) as failed:
        mover(fetching(f"{web.url}/file?key=hush")).fetch()
    assert str(failed.value).endswith(cause)
    assert "hush" not in str(failed.value)
    assert (len(web.requests), failed.value.is_local) == (requests, False)


def test_a_download_goes_on_for_as_long_as_it_gets_further_and_counts_once(mover, web, tmp_path):
    data = web.files["/file"] = bytes(range(256)) * 1000
    web.faults["/file"] = [CUT] * 6
    urls = mover(fetching(f"{web.url}/file"))
    urls.fetch()
    assert (tmp_path / "file").read_bytes() == data
    assert urls.setup.run.inputs.methods == {"http": Moved(1, len(data))}


def test_a_server_that_cannot_be_reached_may_be_this_machines_fault(mover):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UrlError, match="Connection refused") as failed:
            mover(fetching(f"http://127.0.0.1:{closed.getsockname()[1]}/file")).fetch()
    assert failed.value.is_local


def test_a_certificate_that_is_not_trusted_is_refused(mover, tmp_path):
    with running_file_server(Authority(tmp_path).context_for("localhost")) as secure:
        with pytest.raises(UrlError, match="certificate is not trusted"):
            mover(fetching(f"{secure.url}/file")).fetch()
        assert not secure.requests


def test_a_download_past_the_jobs_request_does_not_take_the_last_of_the_disk(mover, web, monkeypatch):
    web.files["/file"] = bytes(5000)
    monkeypatch.setattr(built_in.shutil, "disk_usage", lambda _: Mock(total=100_000, free=6000))
    with pytest.raises(UrlError, match="larger than its request_disk"):
        mover(fetching(f"{web.url}/file")).fetch()


@pytest.mark.parametrize("data", [b"abc", b"\xef\xbb\xbfabc \r\n", b"\n\tabc\n\n"])
def test_a_token_is_read_as_people_save_it(mover, web, data):
    web.files["/file"] = b""
    mover(fetching(f"scitokens+{web.url}/file"), **{TOKEN: data}).fetch()
    assert web.requests[0].headers["Authorization"] == "Bearer abc"


@pytest.mark.parametrize("data", ["abc".encode("utf-16"), b"token: abc", b"abc\r\nabc", b" \n", b""])
def test_a_file_that_is_not_only_a_token_is_refused_and_not_quoted(mover, web, data):
    with pytest.raises(FileError, match=TOKEN) as failed:
        mover(fetching(f"scitokens+{web.url}/file"), **{TOKEN: data}).fetch()
    assert "abc" not in str(failed.value)
    assert not web.requests


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("s3://lab/a b", "https://lab.s3.eu-west-1.amazonaws.com/a%20b"),
        ("s3://my.lab.s3.eu-west-1.amazonaws.com/a", "https://s3.eu-west-1.amazonaws.com/my.lab/a"),
        ("s3://store.example:9000/lab/a@2", "https://store.example:9000/lab/a%402"),
        ("gs://lab/a", "https://storage.googleapis.com/lab/a"),
    ],
)
def test_an_objects_address_follows_htcondors_forms(url, address):
    assert s3.address_of(url, "eu-west-1", "") == address


def test_a_large_object_goes_in_parts(mover, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    data = bytes(range(256)) * (24 << 10)
    (tmp_path / "big").write_bytes(data)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        host = "{}:{}".format(*server.get_host_and_port())
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        client = boto3.client("s3", endpoint_url=f"http://{host}", region_name="us-east-1", **keys)
        client.create_bucket(Bucket="parts")
        urls = mover(
            UrlTransfer(destination=f"s3://{host}/parts"), **{KEY_ID: b"dummy", SECRET_KEY: b"dummy"}
        )
        urls.send(reader.walk(Source(str(tmp_path / "big"), "big")))
        stored = client.get_object(Bucket="parts", Key="big")
        assert (stored["Body"].read() == data, stored["ETag"].endswith('-2"')) == (True, True)
    finally:
        server.stop()


def test_a_plugins_ads_are_read_in_either_form():
    new = (
        '[ TransferUrl = "a;]"; Data = { [ Code = 1; ] }; TransferSuccess = false ]\n[ X = "\\303\\251" ]  \0'
    )
    first, second = parse_ads(new)
    assert (first["transferurl"], first["transfersuccess"], second) == ("a;]", False, {"x": "é"})
    assert parse_ads('A = 1\nB = "x"\n\nA = 2\n') == [{"a": 1, "b": "x"}, {"a": 2}]


def test_a_plugin_that_does_not_answer_is_named_and_the_others_are_advertised(tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "QUERY_SECONDS", 1)
    accounts = AccountFinder(describe_accounts(allow_root=False, run_others_as_self=False))
    accounts.rules.can_switch = False
    machine = plugins.MachinePlugins(accounts)
    bodies = {"hangs": "sleep 30", "fails": "exit 3", "mute": "echo hello"}
    bodies["works"] = """echo 'SupportedMethods = "FTP, http"'"""
    published = {}

    async def advertise():
        machine.configure(tuple(str(script(tmp_path / name, body)) for name, body in bodies.items()))
        task = asyncio.create_task(machine.advertise(published.__setitem__))
        async with asyncio.timeout(40):
            while not published:
                await asyncio.sleep(0.02)
        task.cancel()

    asyncio.run(advertise())
    named = [name for name in bodies if f"{tmp_path}/{name} -classad" in published[plugins.BROKEN].error]
    assert named == ["hangs", "fails", "mute"]
    assert list(published[plugins.WORKING].attributes.values()) == ["http,https,dav,davs,s3,gs,file,ftp"]
    monkeypatch.setattr(machine, "_query", None)  # a job's transfer waits for none of them again
    assert list(machine.by_scheme(str(tmp_path / name) for name in bodies)) == ["ftp", "http"]


def test_a_machine_with_urls_turned_off_refuses_them_whatever_the_jobs_requirements(mover, web):
    urls = mover(fetching(f"{web.url}/file"))
    urls.setup.run.settings = MachineSettings(transfers_urls=False)
    with pytest.raises(UrlError, match="ENABLE_URL_TRANSFERS"):
        urls.fetch()
    assert not web.requests


def test_no_redirect_takes_a_file_out_of_tls():
    assert _redirected("http://a.example/f", "https://b.example/f").scheme == "https"
    with pytest.raises(TryFailed, match="from https to plain http"):
        _redirected("https://a.example/f", "http://a.example/f")
