"""Files by URL."""

import pytest

from tests.support.commands import HELD, lines_of, reaches, read, script
from tests.support.file_server import running_file_server


@pytest.mark.once("the machine moves these files")
@pytest.mark.config("NUM_CPUS = 2\nENABLE_URL_TRANSFERS = true")
def test_files_come_from_urls_and_go_to_the_destination_while_streams_come_back(pool, work):
    script(work / "job.sh", "mkdir made; cat a%20b > made/copy; echo said; echo moaned >&2")
    head = "executable = job.sh\nshould_transfer_files = YES\n"
    with running_file_server() as web:
        web.files["/in/a%20b"] = b"words\n"
        lacking = pool.submit(f"{head}transfer_input_files = {web.url}/absent\nqueue", work)
        lines = [f"transfer_input_files = {web.url}/in/a%20b", "transfer_output_files = made/copy"]
        lines += [f"output_destination = {web.url}/run", "output = out", f"error = {web.url}/run/err"]
        pool.submit(head + "\n".join([*lines, "log = log", "queue"]), work)
        pool.run("condor_wait", "-wait", 40, work / "log")
        reaches(pool, lacking, HELD)
    assert web.below("/run/") == {"made/copy": b"words\n", "err": b"moaned\n"}
    assert lines_of(work / "out") == ["said"]
    code, reason = read(pool, lacking, "HoldReasonCode", "HoldReason")
    assert (code, "404" in reason, f"{web.url}/absent" in reason) == ("13", True, True)
