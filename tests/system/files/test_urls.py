"""Files by URL, transfer plugins and credentials, on a real pool with servers on loopback."""

import base64
import dataclasses
import os
import random
import tempfile
from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer

from benchmarks.pools import running, until
from tests.support.commands import HELD, HOLD, RUNNING, archived, lines_of, reaches, read, script
from tests.support.file_server import CUT, SILENCE, running_file_server
from tests.support.receivers import Authority

pytestmark = [pytest.mark.long, pytest.mark.once("the agent moves these files, and no query is new")]

FAR = 'requirements = TARGET.Machine == "far"'
NEAR = 'requirements = TARGET.Machine != "far"'
SECRET = "hush-hush"

MANY = r"""
[ "$1" = -classad ] && exec printf 'MultipleFileSupport = true\nSupportedMethods = "vault"\n'
sed 's/.*Url = "vault:..\([^"]*\)"; LocalFileName = "\([^"]*\)".*/\1 \2/' "$2" | while read -r far near; do
  if [ "$5" = -upload ]; then cp "$near" "${far%\?*}"; else cp "${far%\?*}" "$near"; fi || {
    echo "[ TransferUrl = \"vault://$far\"; TransferSuccess = false; TransferError = \"no $far\" ]" >> "$4"
    exit 7
  }
done
"""
SINGLE = """
[ "$1" = -classad ] && exec echo 'SupportedMethods = "whoami"'
echo "$(id -un) $WHOAMI_MOOD" > "$2"
"""


@pytest.fixture(scope="module")
def tools():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def tls(tools):
    return Authority(tools).context_for("localhost")


@pytest.fixture(scope="module")
def site(kind, blank_home, tools, tls):
    plugins = [
        script(tools / "vault_plugin", MANY),
        script(tools / "whoami_plugin", SINGLE),
        tools / "absent",
    ]
    config = "NUM_CPUS = 4\nSHADOW_CHECKPROXY_INTERVAL = 0.3\n"
    config += f"FILETRANSFER_PLUGINS = {','.join(map(str, plugins))}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(Authority(tools).certificate))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with running(kind, config, blank_home) as pool:
            pool.add_agent("far")
            yield pool
            pool.check()


@pytest.fixture(scope="module")
def pool(site):
    """As root, the pool as someone sees it whose jobs run as `nobody`."""
    if os.geteuid():
        return site
    code = (
        "from scheduler.models import Token, User;"
        "user = User.objects.create_user('nora', unix_account='nobody');"
        "print(Token.objects.issue(user=user, name='test')[1])"
    )
    token = site.manage("shell", "-c", code).split()[-1]
    return dataclasses.replace(site, env=site.env | {"CARAWAY_TOKEN": token})


@pytest.fixture
def web():
    with running_file_server() as server:
        yield server


def start(pool, work, body, *lines, flags=()):
    script(work / "job.sh", body)
    head = ["executable = job.sh", "output = out", "error = err", "log = log"]
    return pool.submit("\n".join([*head, *lines, "queue"]), work, *flags)


def ends(pool, work, cluster):
    """Wait for the job to complete. A hold fails at once, with its reason."""
    until(lambda: read(pool, cluster, "JobStatus") in ([], ["4"], [HELD]))
    assert read(pool, cluster, "JobStatus") != [HELD], read(pool, cluster, *HOLD)
    return cluster


def finish(pool, work, *arguments, **options):
    return ends(pool, work, start(pool, work, *arguments, **options))


def hold(pool, cluster):
    reaches(pool, cluster, HELD)
    reason, code, subcode = read(pool, cluster, *HOLD)
    return reason, int(code), int(subcode)


def test_inputs_arrive_through_faults_and_do_not_come_back(pool, work, web, tls):
    data = web.files["/data.bin"] = random.Random(1).randbytes(3 << 20)
    (work / "expected").write_bytes(data)
    web.faults["/data.bin"] = [503, CUT]
    with running_file_server(tls) as secure:
        secure.files["/elsewhere"] = b"moved\n"
        web.faults["/note"] = [f"{secure.url}/elsewhere"]
        inputs = f"{web.url}/data.bin?sig=1, http://ada:{SECRET}@{web.host}/note, expected"
        cluster = finish(pool, work, "cmp data.bin expected && cat note", f"transfer_input_files = {inputs}")
    assert lines_of(work / "out") == ["moved"]
    assert not (work / "data.bin").exists()
    assert web.requests_for("/data.bin")[-1].headers["Range"] == f"bytes={len(data) // 2}-"
    assert base64.b64decode(web.requests_for("/note")[0].headers["Authorization"][6:]).endswith(b"hush")
    assert "Authorization" not in secure.requests[0].headers
    assert float(archived(pool, cluster, "BytesRecvd")[0]) > 2 * len(data)


def test_the_program_and_its_streams_may_be_urls(pool, work, web):
    web.files |= {"/shout": b"#!/bin/sh\ntr a-z A-Z\n", "/words": b"quiet\n"}
    lines = [
        f"executable = {web.url}/shout?key={SECRET}/x",
        f"input = {web.url}/words",
        f"output = {web.url}/loud",
    ]
    cluster = finish(pool, work, "", *lines, FAR)
    assert web.files["/loud"] == b"QUIET\n"
    assert (work / "err").exists()
    assert pool.api("GET", f"/submissions/{cluster}")[1]["name"] == "shout"  # which everyone sees


def test_caraway_run_sends_a_url(pool, work, web):
    web.files["/words"] = b"quiet\n"
    assert (
        pool.run("caraway", "run", "-send", f"{web.url}/words", "cat", "words", cwd=work).stdout == "quiet\n"
    )


def test_a_failed_fetch_holds_the_job_and_names_the_url_without_its_secrets(pool, work, web):
    url = f"http://ada:{SECRET}@{web.host}/late.csv?signature={SECRET}"
    cluster = start(pool, work, "cat late.csv", f"transfer_input_files = {url}", FAR)
    reason, code, subcode = hold(pool, cluster)
    assert (
        f"at execution point far: cannot fetch {web.url}/late.csv?...: the server answered HTTP 404" in reason
    )
    assert (code, subcode, len(web.requests)) == (13, 2, 1)
    web.files["/late.csv"] = b"here\n"
    pool.run("condor_release", cluster)
    ends(pool, work, cluster)
    assert lines_of(work / "out") == ["here"]
    logs = [work / "log", *pool.home.parent.rglob("*.log")]
    assert not [log for log in logs if SECRET in log.read_text()]


def test_a_silent_server_does_not_keep_a_removed_job(pool, work, web):
    web.faults["/never"] = [SILENCE]
    cluster = start(pool, work, "", f"transfer_input_files = {web.url}/never")
    until(lambda: web.requests)
    pool.run("condor_rm", cluster)
    assert archived(pool, cluster, "JobStatus") == ["3"]


def test_outputs_go_to_the_destination_unless_a_remap_says_otherwise(pool, work, web):
    body = "mkdir plots; echo 1 > 'plots/a b'; echo 2 > model; echo 3 > home; echo 4 > old; echo said"
    remaps = f"model = {web.url}/models/best; home = {work}/home; old = new"
    lines = ["transfer_output_files = plots, model, home, old", f'transfer_output_remaps = "{remaps}"']
    lines += [f"output_destination = {web.url}/run?key=1", "output = $(output_destination)"]
    finish(pool, work, body, *lines)
    assert web.below("/run/") == {"plots/a%20b": b"1\n", "new": b"4\n", "_condor_stdout": b"said\n"}
    assert web.requests_for("/run/new")[0].path == "/run/new?key=1"
    assert web.files["/models/best"] == b"2\n"
    assert {path.name for path in work.iterdir()} == {"job.sh", "log", "home", "err"}


@pytest.mark.parametrize("flags", [(), ["-spool"]], ids=["from an access point", "spooled"])
def test_outputs_that_a_url_refuses_are_sent_on_release_without_a_new_run(pool, work, web, flags):
    web.faults["/run/result"] = [403]
    body = f"echo ran >> {work}/runs; echo 42 > result; echo said; exit 3"
    cluster = start(
        pool, work, body, f"output_destination = {web.url}/run", f"output = {web.url}/run/out", flags=flags
    )
    reason, code, subcode = hold(pool, cluster)
    assert f"cannot send 'result' to {web.url}/run/result: the server answered HTTP 403" in reason
    assert (code, subcode) == (12, 13)
    pool.run("condor_qedit", cluster, "OutputDestination", f'"{web.url}/run/new"')
    pool.run("condor_release", cluster)
    ends(pool, work, cluster)
    assert web.below("/run/") == {"new/result": b"42\n", "out": b"said\n"}
    assert lines_of(work / "runs") == ["ran"]
    assert (read(pool, cluster, "ExitCode") or archived(pool, cluster, "ExitCode")) == ["3"]


def test_objects_go_to_and_from_s3_with_the_jobs_own_keys(pool, work):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        host = "{}:{}".format(*server.get_host_and_port())
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": SECRET}
        s3 = boto3.client("s3", endpoint_url=f"http://{host}", region_name="us-east-1", **keys)
        s3.create_bucket(Bucket="lab")
        s3.put_object(Bucket="lab", Key="in/a+b.txt", Body=b"quiet\n")
        (work / "id").write_bytes(b"\xef\xbb\xbfdummy \r\n")
        (work / "key").write_text(SECRET)
        lines = [f"transfer_input_files = s3://{host}/lab/in/a+b.txt", FAR]
        assert "Give the job keys" in hold(pool, start(pool, work, "", *lines))[0]
        lines += ["aws_access_key_id_file = id", "aws_secret_access_key_file = key"]
        lines += ["output_destination = s3://lab/out", f"environment = AWS_ENDPOINT_URL=http://{host}"]
        finish(
            pool,
            work,
            f"tr a-z A-Z < a+b.txt > loud; grep -rl {SECRET[:-1]}[h] .; env | grep -c hush",
            *lines,
        )
        assert s3.get_object(Bucket="lab", Key="out/loud")["Body"].read() == b"QUIET\n"
        assert lines_of(work / "out") == ["0"]
    finally:
        server.stop()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can switch accounts")
def test_a_file_url_reaches_only_what_the_jobs_account_can(pool, work):
    (work / "open").write_text("read\n")
    (work / "shut").touch(0o600)
    finish(
        pool,
        work,
        "cat open",
        f"transfer_input_files = file://{work}/open",
        f"output = file://{work}/new/out",
    )
    assert (lines_of(work / "new/out"), (work / "new/out").owner()) == (["read"], "nobody")
    reason, _, _ = hold(pool, start(pool, work, "", f"transfer_input_files = file://{work}/shut"))
    assert "Permission denied" in reason


def test_an_admins_plugins_are_advertised_and_run_as_the_job(pool, work):
    (work / "a").write_text("one\n")
    (work / "b").write_text("two\n")
    lines = [f"transfer_input_files = vault://{work}/a, vault://{work}/b, whoami://host/me"]
    lines += [f'transfer_output_remaps = "both = vault://{work}/sent"', "environment = WHOAMI_MOOD=calm"]
    finish(pool, work, "cat a b > both; cat me; id -un", *lines)
    plugins_view, account = lines_of(work / "out")
    assert (lines_of(work / "sent"), plugins_view) == (["one", "two"], f"{account} calm")
    methods = pool.rows("condor_status", "-af", "HasFileTransferPluginMethods")
    assert "http,https,dav,davs,s3,gs,file,vault,whoami" in methods


def test_a_plugins_failure_holds_the_job_with_its_words_and_exit_code(pool, work):
    cluster = start(pool, work, "", f"transfer_input_files = vault:///none/a?key={SECRET}")
    reason, code, subcode = hold(pool, cluster)
    assert reason.endswith(
        "vault:///none/a?...: vault_plugin exited with code 7: no /none/a?... (tried 3 times)"
    )
    assert (code, subcode) == (13, 7)


def test_a_scheme_that_no_machine_has_waits_unless_the_job_brings_a_plugin(pool, work):
    line = f"transfer_input_files = mine://{work}/a"
    waiting = start(pool, work, "", line)
    (work / "a").write_text("one\n")
    script(work / "my_plugin", MANY.replace("vault", "mine"))
    finish(pool, work, "cat a", line, "transfer_plugins = mine = my_plugin", FAR)
    assert lines_of(work / "out") == ["one"]
    assert read(pool, waiting, "JobStatus", "NumJobStarts") == ["1", "0"]
    assert "mine" in pool.run("condor_q", "-better-analyze", waiting).stdout


@pytest.mark.parametrize("lines", [[NEAR], [FAR, "transfer_output_files = ./"]], ids=["in place", "far away"])
def test_credentials_are_private_and_follow_their_files(pool, work, lines):
    home = pool.scratch()
    for name in ("proxy", "token"):
        (home / name).write_text(f"old {name}\n")
    body = f"""
        show() {{ cat "$X509_USER_PROXY" "$BEARER_TOKEN_FILE" "$_CONDOR_SCRATCH_DIR/proxy"; }}
        show; touch {home}/seen
        for _ in $(seq 600); do show | grep -q old || break; sleep 0.1; done
        show; stat -c %a "$X509_USER_PROXY" "$_CONDOR_CREDS/scitokens.use" "$_CONDOR_CREDS"
    """
    cluster = start(
        pool, work, body, *lines, f"x509userproxy = {home}/proxy", f"scitokens_file = {home}/token"
    )
    until((home / "seen").exists)
    reaches(pool, cluster, RUNNING)
    for name in ("proxy", "token"):
        (home / name).write_text(f"new {name}\n")
    ends(pool, work, cluster)
    seen = [f"{age} {name}" for age in ("old", "new") for name in ("proxy", "token", "proxy")]
    assert lines_of(work / "out") == [*seen, "600", "600", "700"]
    assert not {"proxy", ".condor_creds"} & {path.name for path in work.iterdir()}


def test_a_spooled_token_goes_only_to_the_urls_that_ask_for_it(pool, work, web):
    (work / "token").write_text(f"{SECRET}\n")
    web.files |= {"/a": b"", "/b": b""}
    inputs = f"transfer_input_files = scitokens+{web.url}/a, {web.url}/b"
    finish(pool, work, "", inputs, "scitokens_file = token", flags=["-spool"])
    assert [it.headers.get("Authorization") for it in web.requests] == [f"Bearer {SECRET}", None]


def test_a_credential_that_is_gone_holds_the_job(pool, work):
    (work / "proxy").write_text("x")
    cluster = start(pool, work, "", "x509userproxy = proxy", "hold = true", FAR)
    (work / "proxy").unlink()
    pool.run("condor_release", cluster)
    reason, code, subcode = hold(pool, cluster)
    assert reason.startswith(f"Cannot give the job its credentials: cannot read '{work}/proxy'")
    assert (code, subcode) == (13, 2)


def test_the_next_agent_refreshes_a_jobs_token_and_sends_its_outputs(site, pool, work, web):
    agent = site.add_agent("shaky")
    (work / "token").write_text("old")
    body = f"""
        touch {work}/begun
        for _ in $(seq 600); do grep -q new "$BEARER_TOKEN_FILE" && break; sleep 0.1; done
        echo 42 > result
    """
    lines = ["scitokens_file = token", f"output_destination = scitokens+{web.url}/run"]
    cluster = start(pool, work, body, *lines, 'requirements = TARGET.Machine == "shaky"')
    until((work / "begun").exists)
    agent.kill()
    (work / "token").write_text("new")
    agent.start()
    ends(pool, work, cluster)
    assert [(it.path, it.headers["Authorization"]) for it in web.requests] == [("/run/result", "Bearer new")]
    assert archived(pool, cluster, "NumJobStarts") == ["1"]
