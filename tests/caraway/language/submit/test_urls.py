"""The commands for files by URL and for credentials."""

import pytest

from caraway.language import urls
from caraway.language.submit import LocalSide, expand, local_inputs, parse
from caraway.language.submit.job import trial_context

WEB = "https://ada:hush@files.example"


@pytest.mark.parametrize(
    ("url", "shown", "name"),
    [
        ("https://host/a/b.csv", "https://host/a/b.csv", "b.csv"),
        ("https://ada:hush@host:8443/b?sig=hush/x", "https://host:8443/b?...", "b"),
        ("https://hush@host/b#hush", "https://host/b?...", "b"),
        ("https://ada:hu/sh@host/b", "https://host/b", "b"),
        ("https://ada:hu@sh@host/b", "https://host/b", "b"),
        ("https://host:8443/pkg@2/b", "https://host:8443/pkg@2/b", "b"),
        ("https://[::1]:8443/pkg@2", "https://[::1]:8443/pkg@2", "pkg@2"),
        ("osdf:///lab/set/?recursive", "osdf:///lab/set/?...", "set"),
    ],
)
def test_a_url_is_shown_and_named_without_its_secrets(url, shown, name):
    assert (urls.redacted(url), urls.file_name(url)) == (shown, name)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (f"transfer_input_files = {WEB}/", "names no file"),
        (f"transfer_input_files = {WEB}/data/", "names no file"),
        (f"transfer_input_files = {WEB}/a/x, {WEB}/b/x", "two inputs would both arrive as x"),
        (f"transfer_input_files = {WEB}/x, sub/x", "two inputs would both arrive as x"),
        (f"transfer_output_files = {WEB}/x", "output_destination or a remap"),
        (f"input = {WEB}/x\nshould_transfer_files = NO", "should_transfer_files = NO"),
        (f"input = {WEB}/x\nuniverse = local", "local universes"),
        (f"output = {WEB}/x\nstream_output = true", "contradicts stream_output"),
        (f"input = scitokens+{WEB}/x", "needs scitokens_file"),
        ("output_destination = results", "use output_directory"),
        (f"output_destination = {WEB}/x\noutput_directory = y", "together with output_directory"),
        ("transfer_plugins = my_plugin", "SCHEME = PROGRAM"),
        ("aws_access_key_id_file = run.sh", "Give both"),
        ("aws_access_key_id_file = run.sh\naws_secret_access_key_file = hush", "No such file"),
        ("x509userproxy = absent", "No such file"),
        ("scitokens_file = .", "not a file"),
        ("use_scitokens = true", "name the file with scitokens_file"),
    ],
)
def test_what_could_not_be_transferred_is_refused_and_no_secret_is_quoted(submitter, lines, cause):
    refusal = str(submitter.refusal(f"{lines}\nqueue"))
    assert cause in refusal
    assert "hush" not in refusal


def test_a_job_needs_a_machine_with_each_scheme_that_it_brings_no_plugin_for(submitter):
    lines = "transfer_input_files = OSDF:///a, mine://b/c\ntransfer_plugins = mine = run.sh\n"
    requirements = submitter.ad(f"{lines}output_destination = s3://lab/out")["Requirements"]
    needed = [scheme for scheme in ("osdf", "s3", "mine") if f'stringListIMember("{scheme}",' in requirements]
    assert needed == ["osdf", "s3"]


def test_credentials_are_found_where_the_submitters_environment_says_and_are_spooled(tmp_path):
    local = LocalSide(str(tmp_path), {"X509_USER_PROXY": "/keys/proxy", "BEARER_TOKEN_FILE": "token"})
    text = f"executable = {WEB}/x\ninput = {WEB}/y\nuse_x509userproxy = true\nuse_scitokens = auto\nqueue"
    description = parse(text, local=local)
    ad = expand(description, trial_context()).cluster_ad
    assert (ad["x509userproxy"], ad["ScitokensFile"]) == ('"/keys/proxy"', f'"{tmp_path}/token"')
    assert local_inputs(description) == ["/keys/proxy", f"{tmp_path}/token"]
    assert not description.warnings
