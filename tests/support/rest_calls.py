"""Calls to a real pool's REST API, beyond the JSON in and JSON out of `pool.api`."""

import requests


def call(pool, method, path, data=None):
    """For a body or an answer that is not JSON."""
    with requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {pool.token}"
        return session.request(method, f"{pool.url}/api/v1{path}", data=data, timeout=120)


def upload(pool, files):
    """The id of a new upload of these texts. Those named *.sh are executable."""
    key = pool.api("POST", "/uploads")[1]["id"]
    for name, text in files.items():
        query = "?executable=true" * name.endswith(".sh")
        call(pool, "PUT", f"/uploads/{key}/files/{name}{query}", text.encode()).raise_for_status()
    return key


def latest_submission(pool):
    return pool.api("GET", "/submissions?limit=1")[1]["submissions"][0]["id"]
