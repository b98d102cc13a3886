import pytest
from django.db import OperationalError

from console.api.root import api as whole_api


@pytest.mark.parametrize(
    ("status", "method", "path", "body", "cause"),
    [
        pytest.param(404, "GET", "/nothing", None, "no route", id="unknown path"),
        pytest.param(405, "PUT", "/pool", None, "takes GET", id="wrong method"),
        pytest.param(404, "GET", "/jobs/7.0", None, "no job 7.0", id="unknown job"),
        pytest.param(400, "GET", f"/submissions/{10**30}", None, "submission_id", id="huge id"),
        pytest.param(400, "GET", "/submissions?name=a%00", None, "NUL", id="NUL in the query"),
        pytest.param(400, "POST", "/jobs/query", b"{", "JSON", id="cut short"),
        pytest.param(400, "POST", "/jobs/query", b"[]", "JSON object", id="not an object"),
        pytest.param(400, "POST", "/jobs/query", b'{"constraint": "\xff"}', "UTF-8", id="not UTF-8"),
        pytest.param(400, "POST", "/jobs/query", b'{"constraint": "\\ud800"}', "JSON", id="half a character"),
        pytest.param(400, "POST", "/jobs/query", b'{"ids":' + b"[" * 100_000, "JSON", id="deep nesting"),
        pytest.param(400, "POST", "/jobs/query", {"owners": ["a\0"]}, "NUL", id="NUL in the body"),
        pytest.param(400, "POST", "/jobs/query", {"limit": "3"}, "limit: ", id="wrong type"),
        pytest.param(400, "POST", "/jobs/query", {"constraint": "a =="}, "a ==", id="bad constraint"),
        pytest.param(400, "POST", "/jobs/query", {"cursor": "x"}, "cursor", id="bad cursor"),
        pytest.param(400, "POST", "/submissions", {"name": "x"}, "`description`", id="no description"),
    ],
)
def test_a_refusal_is_json_that_names_the_cause(api, status, method, path, body, cause):
    assert cause in api.refused(status, method, path, body)


def test_a_body_whose_fields_are_all_optional_may_be_left_out(api):
    schema = whole_api.get_openapi_schema()
    auto_clusters = schema["components"]["schemas"]
    optional = {
        f"#/components/schemas/{name}" for name, it in auto_clusters.items() if not it.get("required")
    }
    demanding = [
        path
        for path, operations in schema["paths"].items()
        for body in (operation.get("requestBody", {}) for operation in operations.values())
        if body.get("required")
        and body["content"].get("application/json", {}).get("schema", {}).get("$ref") in optional
    ]
    assert demanding == []
    assert api.ok("POST", "/jobs/query")["rows"] == []
    assert api.refused(400, "POST", "/jobs/actions/remove") == api.refused(
        400, "POST", "/jobs/actions/remove", {}
    )


def test_a_body_past_the_limit_is_refused(api, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    assert "1,000 bytes" in api.refused(413, "POST", "/submissions", {"description": "#" * 1000})


def test_a_crash_is_json_too_and_gives_nothing_away(api, monkeypatch):
    monkeypatch.setattr("console.overview.api.knobs", lambda: 1 / 0)
    api.client.raise_request_exception = False
    assert api.refused(500, "GET", "/pool") == "The server failed. Its log says why."


def test_a_database_that_is_away_is_named_as_the_cause(api, monkeypatch):
    def away():
        raise OperationalError("the database system is shutting down")

    monkeypatch.setattr("console.overview.api.knobs", away)
    api.client.raise_request_exception = False
    assert "cannot use its database" in api.refused(503, "GET", "/pool")


def test_a_byte_order_mark_before_the_body_is_passed_over(api):
    assert api.ok("POST", "/jobs/query", b"\xef\xbb\xbf{}\r\n")["rows"] == []
