"""What each command gives the job's ad. The values are HTCondor 25's; None means that there is none."""

import pytest

from caraway.language import classads
from caraway.language.values import lowered

LIMIT_OR_SUCCESS = "NumJobCompletions > JobMaxRetries || ExitCode =?= 0"


@pytest.mark.parametrize(("text", "expected"), [
    ("", {"JobStatus": "1", "JobUniverse": "5", "NumJobCompletions": "0", "Rank": "0.0", "Arguments": '""'}),
    ("universe = Local", {"JobUniverse": "12", "JobLeaseDuration": None, "KillSig": '"SIGTERM"'}),
    ("hold = True", {"JobStatus": "5", "HoldReasonCode": "15"}),
    ("args = a   b", {"Args": '"a b"', "Arguments": None}),
    ("arguments = \"a 'b c'\"", {"Arguments": "\"a b' 'c\"", "Args": None}),
    ("shell = ls | wc",
     {"Cmd": '"/bin/sh"', "Arguments": "\"-c ls' '|' 'wc\"", "TransferExecutable": "false"}),
    ("environment = B=2;A=x y", {"Environment": "\"A=x' 'y B=2\""}),
    ('env = A=1\nenvironment = "B=2"', {"Env": '"B=2"'}),
    ("getenv = survey* !*site", {"Environment": '"SURVEY=owls"'}),
    ("transfer_executable = false", {"Cmd": '"run.sh"', "ExecutableSize": "1"}),
    ("transfer_executable = false\ninitialdir = data", {"ExecutableSize": "0"}),
    ("output = o\nstream_output = true", {"Out": '"o"', "StreamOut": "true", "TransferOut": None}),
    ("transfer_error = true", {"TransferErr": "false", "StreamErr": None}),
    ("transfer_input_files = big.dat, data/",
     {"TransferInput": '"big.dat,data/"', "TransferInputSizeMB": "3"}),
    ('transfer_output_files = ""', {"TransferOutput": '""'}),
    ("transfer_output_remaps = a=b", {"TransferOutputRemaps": '"a=b"'}),
    ('transfer_output_remaps = "a=b"\nshould_transfer_files = no', {"TransferOutputRemaps": '"a=b"'}),
    ("when_to_transfer_output = on_exit_or_evict", {"ShouldTransferFiles": '"YES"'}),
    ("request_memory = 1.5 GB\nrequest_disk = 2M", {"RequestMemory": "1536", "RequestDisk": "2048"}),
    ("RequestMemory = 100K\n+requestcpus = 4",
     {"RequestMemory": "1", "RequestCpus": "4", "requestcpus": None}),
    ("request_Licences = 2", {"RequestLicences": "2"}),
    ("request_gpus = 1\ngpus_minimum_runtime = 11.2", {"GPUsMinRuntime": "11020"}),
    ("retry_request_memory = 4G, 8G", {"RetryRequestMemory": "{ 4096,8192 }"}),
    ("retry_request_memory = 4G\nretry_request_memory_max = 6G", {"MaxRequestMemory": "6144"}),
    ("retry_request_memory_increase = 1G", {"RetryRequestMemory": "{ RequestMemory + 1024 }"}),
    ("retry_request_memory_increase = RequestMemory*2\nretry_request_memory_max = 8G",
     {"NextRequestMemory": "RequestMemory * 2", "MaxRequestMemory": "8192"}),
    ("prio = 2+3\nkill_sig = 2\nbatch_id = \"b\"",
     {"JobPrio": "5", "KillSig": '"SIGINT"', "JobBatchId": '"b"'}),
    ("job_lease_duration = 3", {"JobLeaseDuration": "20"}),
    ("job_lease_duration = 0", {"JobLeaseDuration": None}),
    ("max_materialize = 0\nmax_idle = 4", {"JobMaterializeLimit": None, "JobMaterializeMaxIdle": "4"}),
    ("max_retries = 3", {"JobMaxRetries": "3", "OnExitRemove": LIMIT_OR_SUCCESS}),
    ("retry_until = 2 * 3", {"OnExitRemove": f"{LIMIT_OR_SUCCESS} || ExitCode =?= 6"}),
    ("periodic_hold = a isnt 1&&b", {"PeriodicHold": "a =!= 1 && b"}),
    ("accounting_group = hep",
     {"AccountingGroup": '"hep.ada"', "AcctGroup": '"hep"', "AcctGroupUser": '"ada"'}),
    ("concurrency_limits = DB:2, a.b", {"ConcurrencyLimits": '"a.b,db:2"'}),
    ("deferral_time = (CurrentTime + 60)", {"DeferralTime": "1800000060", "DeferralPrepTime": "300"}),
    ("cron_minute = */5\ncron_window = 9", {"CronMinute": '"*/5"', "DeferralWindow": "9"}),
    ("notification = Error", {"JobNotification": "3"}),
    ("+QDate = 1\n+Empty =", {"QDate": "1800000000", "Empty": None}),
])  # fmt: skip
def test_each_command_gives_the_attributes_that_htcondor_gives(submitter, text, expected):
    ad = submitter.ad(text)
    assert {name: ad.get(name) for name in expected} == expected


@pytest.mark.parametrize(("written", "expected"), [
    (r'"C:\temp\new"', r"C:\temp\new"),
    (r'"ends in \"', "ends in \\"),
    (r'"say \"hi\""', 'say "hi"'),
    (r'regexp("^a\.b$", "a-b")', False),
    (r'regexp("^\d+\.b$", "12.b")', True),
])  # fmt: skip
def test_a_backslash_in_a_string_is_no_escape(submitter, written, expected):
    assert classads.attribute("Seen", lowered(submitter.ad(f"+Seen = {written}"))) == expected


@pytest.mark.parametrize(("text", "present", "absent"), [
    ("", "((TARGET.FileSystemDomain == MY.FileSystemDomain) || (TARGET.HasFileTransfer))", "Cpus"),
    ("should_transfer_files = NO", "(TARGET.FileSystemDomain == MY.FileSystemDomain)", "HasFileTransfer"),
    ("should_transfer_files = YES", "(TARGET.HasFileTransfer)", "FileSystemDomain"),
    ('requirements = Arch=="ARM"||x', '(Arch == "ARM" || x) && ', "TARGET.Arch"),
    ("request_cpus = 2\nrequest_memory = 1", "(TARGET.Cpus >= RequestCpus)", "Memory"),
    ("request_fpgas = 1\nrequest_gpus = 0", "(TARGET.fpgas >= Requestfpgas)", "GPUs"),
])  # fmt: skip
def test_requirements_add_what_the_user_left_unsaid(submitter, text, present, absent):
    requirements = submitter.ad(text, file_system_domain="lab")["Requirements"]
    assert present in requirements
    assert absent not in requirements


def test_the_pools_settings_give_defaults(submitter):
    ad = submitter.ad("", knobs={"JOB_DEFAULT_REQUESTMEMORY": "512", "APPEND_REQUIREMENTS": "Healthy"})
    assert ad["RequestMemory"] == "512"
    assert ad["Requirements"].startswith("(Healthy) && ")


def test_a_spooled_job_starts_on_hold(submitter):
    ad = submitter.ad("", spool=True)
    assert (ad["HoldReason"], ad["HoldReasonCode"]) == ('"Spooling input data files"', "16")
