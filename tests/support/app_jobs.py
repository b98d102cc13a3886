"""Starting and ending apps on a real pool, over REST."""

from benchmarks.pools import until


def _reaches(pool, label, state):
    until(lambda: pool.api("GET", f"/app-jobs/{label}")[1]["state"] == state, 90)


def start_app(pool, app, state="ready", **choices):
    status, job = pool.api("POST", f"/apps/{app}/jobs", choices)
    assert status == 201, job
    _reaches(pool, job["id"], state)
    return job["id"]


def files_after(pool, label, action):
    assert pool.api("POST", f"/jobs/{label}/{action}", {})[0] == 200
    _reaches(pool, label, "ended")
    return sorted(file["name"] for file in pool.api("GET", f"/jobs/{label}/files")[1]["files"])
