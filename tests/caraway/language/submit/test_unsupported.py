"""A command that would change a job's result is carried out or refused, never just warned about."""

import os

import pytest

from caraway.errors import BadInput
from caraway.language.submit import expand, parse
from caraway.language.submit.platforms import own_platform
from tests.caraway.language.submit.conftest import CONTEXT

TO_HTCONDOR = "universe = grid\ngrid_resource = condor ap.example.org cm.example.org\n"


@pytest.mark.parametrize(("line", "cause"), [
    ('+RequestedChroot = "sl7"', "named chroots are not supported"),
    ('MY.requestedchroot = ifThenElse(Big, "a", "b")', "named chroots are not supported"),
    ('+PreCmd = "setup.sh"', "commands before and after a job"),
    ("+WantCheckpointSignal = true", "checkpoints on the machine's signal are not supported"),
    ("+JobStatus = 5", "write hold = true"),
    ("request_gpus = 0.5", "request_gpus = 0.5: it must be a whole number"),
    ("request_gpus = 1 / 2.0", "whole number"),
    ("+RequestGPUs = 1.5", "+RequestGPUs = 1.5: it must be a whole number"),
    ("request_cpus = 2.5", "whole number"),
    ("request_licences = 0.25", "whole number"),
    ("want_job_networking = false", "network"),
    ("run_as_owner = false", "an admin sets the account"),
    ("copy_to_spool = true", "use -spool"),
    ("machine_count = 4", "use request_cpus"),
    ("encrypt_input_files = secret", "encryption"),
    ("log_xml = true", "XML"),
    ("want_io_proxy = true", "condor_chirp"),
    ("job_machine_attrs = Machine\nrequirements = Machine =!= MachineAttrMachine1", "not recorded"),
    ("match_list_length = 2\nrank = Name =!= LastMatchName0", "not recorded"),
])  # fmt: skip
def test_what_cannot_be_done_is_refused_at_its_line(submitter, line, cause):
    refusal = submitter.refusal(f"{line}\nqueue")
    assert cause in refusal.cause
    assert refusal.line == 2


def test_a_later_job_of_a_cluster_is_refused_too(submitter):
    assert "whole number" in submitter.refusal("queue request_gpus in (1, 0.5)").cause
    assert "chroots" in submitter.refusal('+RequestedChroot = "$(image)"\nqueue image in (a, b)').cause


@pytest.mark.parametrize("lines", [
    '+SingularityImage = ""\n+WantDocker = false\n+ContainerImage = undefined',
    "request_gpus = 2.0\nrequest_memory = 100.5\nrequest_cpus = TARGET.Cpus",
    "want_job_networking = true\nrun_as_owner = true\ncopy_to_spool = false\nlog_xml = false",
    "stack_size = 1000000\ncoresize = 0\nerase_output_and_error_on_restart = false\nkill_sig_timeout = 5",
    f'{TO_HTCONDOR}+SingularityImage = "/images/a.sif"\nrequest_gpus = 0.5',
])  # fmt: skip
def test_what_is_done_or_asks_for_nothing_draws_no_warning(submitter, lines):
    assert submitter.expand(f"{lines}\nqueue").warnings == []


@pytest.mark.parametrize(
    ("system", "machine", "seen", "clause"),
    [("Linux", "aarch64", "aarch64 LINUX", True), ("Darwin", "arm64", "arm64 macOS", False)],
)
def test_the_default_arch_is_the_submitters(submitter, monkeypatch, system, machine, seen, clause):
    with monkeypatch.context() as patch:
        patch.setattr(os, "uname", lambda: os.uname_result((system, "laptop", "1", "1", machine)))
        description = submitter.parse('+Seen = "$(ARCH) $(OPSYS)"\nqueue')
    ad = expand(description.from_json(description.to_json()), CONTEXT).cluster_ad
    assert ad["Seen"] == f'"{seen}"'
    assert ad["Requirements"].startswith(f'(TARGET.Arch == "{machine}") && ' * clause + "(TARGET.OpSys")


def test_text_that_is_sent_to_the_server_takes_nothing_from_its_arch():
    assert "Arch" not in expand(parse("shell = date\nqueue"), CONTEXT).cluster_ad["Requirements"]
    with pytest.raises(BadInput, match="only with condor_submit"):
        expand(parse("executable = /opt/$(ARCH)/model\nqueue"), CONTEXT)


def test_a_job_for_an_htcondor_pool_asks_for_its_submitters_arch_too(submitter):
    assert submitter.ad(TO_HTCONDOR)["Requirements"] == f'(TARGET.Arch == "{own_platform().arch}")'
