"""Reading and following a job's output, and looking into its folder, through a real agent."""

import hashlib
import subprocess
import time
from contextlib import contextmanager

import pytest
import requests

from benchmarks.pools import until
from console.live.entries import CHECK_SECONDS
from tests.support.commands import RUNNING, configured, reaches, script, submit
from tests.support.people import Person
from tests.support.rest_calls import call


@contextmanager
def following(pool, path, token=None):
    with requests.Session() as session:
        session.trust_env = False
        headers = {"Authorization": f"Bearer {token or pool.token}"}
        with session.get(f"{pool.url}/api/v1{path}", headers=headers, stream=True, timeout=60) as response:
            response.raise_for_status()
            yield response.iter_content(None)


def started(pool, work, body, *lines):
    job = f"{submit(pool, work, f'{body}; touch ready; exec sleep 600', *lines)}.0"
    until((work / "ready").exists)
    reaches(pool, job, RUNNING)
    until(lambda: call(pool, "GET", f"/jobs/{job}/folder").ok)
    return job


def test_output_is_followed_from_before_the_job_starts_until_it_ends(pool, work):
    body = "echo one; until [ -e gate ]; do sleep 0.05; done; seq 200000"
    job = f"{submit(pool, work, body, 'output = out', 'requirements = MY.Go =?= true')}.0"
    with following(pool, f"/jobs/{job}/output/stdout?follow=true") as pieces:
        pool.api("POST", f"/jobs/{job}/edit", {"attributes": {"Go": "true"}})
        assert next(pieces) == b"one\n"
        (work / "gate").touch()
        is_whole = b"one\n" + b"".join(pieces) == (work / "out").read_bytes()
    assert is_whole
    assert (work / "out").read_text().endswith("\n200000\n")
    assert call(pool, "GET", f"/jobs/{job}/output/stdout?follow=true&length=1").status_code == 400


def test_the_owner_sees_a_running_jobs_processes_and_folder(pool, work):
    body = (
        "mkdir plots; head -c 3000000 /dev/urandom > 'plots/a b.html'; ln -s /etc/passwd far; sleep 599 & :"
    )
    job = started(pool, work, body)

    def listed():
        return [
            (each["depth"], each["command"])
            for each in pool.api("GET", f"/jobs/{job}/processes")[1]["processes"]
        ]

    until(lambda: listed() == [(0, "sleep 600"), (1, "sleep 599")])
    (entry,) = pool.api("GET", f"/jobs/{job}/folder?path=plots")[1]["entries"]
    assert (entry["name"], entry["kind"], entry["size"]) == ("a b.html", "file", 3_000_000)

    data = (work / "plots/a b.html").read_bytes()
    download = call(pool, "GET", f"/jobs/{job}/folder/plots/a b.html")
    assert hashlib.sha256(download.content).digest() == hashlib.sha256(data).digest()
    assert download.headers["Content-Type"] == "application/octet-stream"
    assert download.headers["Content-Security-Policy"].startswith("sandbox")
    assert call(pool, "GET", f"/jobs/{job}/folder/plots/a b.html?offset=-9&length=4").content == data[-9:-5]

    for path, status, cause in [
        ("/far", 404, "outside the job's folder"),
        ("/absent", 404, "No such file"),
        ("?path=absent", 404, "No such file"),
        ("?path=..", 400, "relative path"),
        ("?path=/etc", 400, "relative path"),
    ]:
        refusal = call(pool, "GET", f"/jobs/{job}/folder{path}")
        assert (refusal.status_code, cause in refusal.json()["error"]) == (status, True), path
    pool.api("POST", f"/jobs/{job}/remove", {})
    until(lambda: call(pool, "GET", f"/jobs/{job}/processes").status_code == 409)


@pytest.mark.once("it is about the agent and the response")
def test_a_download_whose_file_shrinks_does_not_pass_for_whole(pool, work):
    job = started(pool, work, "truncate -s 200M sparse")
    with following(pool, f"/jobs/{job}/folder/sparse") as pieces:
        (work / "sparse").write_bytes(b"")
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            sum(map(len, pieces))


def assert_cut_short(pieces):
    size = 0
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        for piece in pieces:
            size += len(piece)
    assert size < 100 << 20


@pytest.mark.once("it is about the response")
def test_reading_from_a_running_job_ends_with_the_right_to(pool, work):
    job = started(pool, work, "truncate -s 200M out", "output = out")
    token = pool.api("POST", "/tokens", {"name": work.name})[1]
    leaver, disabled = (Person(pool, name, "operator") for name in ("leaver", "disabled"))
    outputs = [
        person.browser.get(f"{pool.url}/api/v1/jobs/{job}/output/stdout{query}", stream=True, timeout=60)
        for person in (leaver, disabled)
        for query in ("", "?follow=true")
    ]
    assert all(response.ok for response in outputs)
    path = f"/jobs/{job}/folder/out"
    with following(pool, path, token["secret"]) as revoked, following(pool, path) as turned_off:
        call(pool, "DELETE", f"/tokens/{token['id']}").raise_for_status()
        leaver.post("/sign-out/")
        pool.api("PATCH", "/users/disabled", {"is_active": False})
        time.sleep(CHECK_SECONDS)  # slow readers
        for pieces in (revoked, *(response.iter_content(1 << 20) for response in outputs)):
            assert_cut_short(pieces)
        with configured(pool, "ENABLE_JOB_BROWSING", "false"):
            assert_cut_short(turned_off)


def test_following_ends_when_the_token_is_revoked(pool, work):
    job = started(pool, work, "echo one", "output = out")
    token = pool.api("POST", "/tokens", {"name": work.name, "read_only": True})[1]
    with following(pool, f"/jobs/{job}/output/stdout?follow=true", token["secret"]) as pieces:
        assert next(pieces) == b"one\n"
        call(pool, "DELETE", f"/tokens/{token['id']}").raise_for_status()
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            next(pieces)


@pytest.mark.once("it is about the agent and the command")
def test_condor_tail_follows_a_named_file_and_begins_again_when_it_is_rewritten(pool, work):
    script(
        work / "job.sh",
        f"echo a long line > made; until [ -e {work}/gate ]; do sleep 0.05; done; echo b > made; sleep 600",
    )
    text = "executable = job.sh\nshould_transfer_files = YES\ntransfer_output_files = made\nqueue"
    job = f"{pool.submit(text, work)}.0"
    command = ["condor_tail", "-f", "-no-stdout", job, "made"]
    with subprocess.Popen(command, env=pool.env, stdout=subprocess.PIPE) as tail:
        try:
            assert tail.stdout.readline() == b"a long line\n"
            assert pool.run("condor_tail", "-no-stdout", "-maxbytes", 5, job, "made").stdout == "line\n"
            (work / "gate").touch()
            assert tail.stdout.readline() == b"b\n"
            pool.run("condor_rm", job)
            assert tail.wait(60) == 0
        finally:
            tail.kill()
