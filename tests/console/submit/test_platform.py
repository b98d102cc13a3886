"""Which processor a job asks for, when no submitter's machine says."""

import pytest

FOR_ARM = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x02\0\xb7\0"


@pytest.mark.parametrize(("program", "machines"), [(FOR_ARM, ["arm"]), (b"#!/bin/sh\n", ["arm", "intel"])])
def test_an_uploaded_program_goes_to_the_machines_that_can_run_it(grid, api, program, machines):
    grid.join("intel", cpus=1)
    arm = grid.join("arm", cpus=1)
    arm.hardware.arch = "aarch64"
    arm.connect()
    key = api.ok("POST", "/uploads")["id"]
    api.ok("PUT", f"/uploads/{key}/files/model", program)
    api.ok("POST", "/submissions", {"description": "executable = ./model\nqueue 2", "upload": key})
    grid.negotiate()
    assert sorted(name for name, agent in grid.agents.items() if agent.runs) == machines
