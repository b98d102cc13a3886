"""Schemathesis calls every route of the OpenAPI file, with good input and bad, on a real pool."""

import sys
from pathlib import Path

import pytest

from tests.support.commands import HELD_JOB, write

pytestmark = pytest.mark.long

# Half of the calls name things that exist. None waits.
SETTINGS = """
[parameters]
"query.wait" = 0
"query.timeout" = 0
"query.seconds" = 0
{known}
"""
KNOWN = """
"path.job_id" = "1.0"
"path.job" = "1.0"
"path.submission_id" = 1
"path.upload" = 1
"""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.config("NUM_CPUS = 1\nSTART = false")
@pytest.mark.parametrize("known", ["", KNOWN], ids=["any ids", "real ids"])
def test_no_call_fails_or_answers_off_its_schema(pool, work, known):
    assert pool.api("POST", "/submissions", {"description": f"{HELD_JOB}queue 3"})[1]["id"] == 1
    assert pool.api("POST", "/uploads")[1]["id"] == 1
    write(work / "schemathesis.toml", SETTINGS.format(known=known))
    only = ["--include-path-regex", r"\{(job|submission|upload)"] if known else []
    done = pool.run(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{pool.url}/api/v1/openapi.json", "--header", f"Authorization: Bearer {pool.token}"),
        *("--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", 12, "--seed", 1),
        *("--no-shrink", "--suppress-health-check", "all", "--generation-database", "none"),
        *("--exclude-operation-id", "revoke_token", *only),  # it would end the run's own token
        cwd=work,
        check=False,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout[-12_000:] + pool.server.output()[-6000:]
    assert pool.api("GET", "/pool")[0] == 200
