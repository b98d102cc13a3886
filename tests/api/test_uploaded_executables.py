import io

import pytest

from scheduler.files import uploads


@pytest.mark.parametrize(("name", "sent"), [("program", True), ("./program", True), ("./other", False)])
def test_an_executable_is_sent_with_the_job_if_it_was_uploaded(grid, api, owner, name, sent):
    upload = uploads.begin(owner)
    uploads.add(upload, "program", io.BytesIO(b"1"), 1)
    api.ok("POST", "/submissions", {"description": f"executable = {name}\nqueue", "upload": upload.id})
    assert api.ok("GET", "/jobs/1.0")["attributes"].get("TransferExecutable", True) is sent
