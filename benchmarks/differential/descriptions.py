"""Seeded submit descriptions, a few of them faulty. The fuzz test starts from these too.

They leave out the forms that docs/reference/htcondor.md lists as read differently on purpose.
"""

from __future__ import annotations

from pathlib import Path
from random import Random

from benchmarks import files

FILES = {
    "run.sh": "#!/bin/sh\necho hello\n",
    "in.txt": "x" * 3000,
    "big.dat": "x" * 2_500_000,
    "data/a.csv": "a" * 1500,
    "data/b.csv": "b",
    "data/deep/c.csv": "c",
    "two words/in.txt": "y",
    "items.txt": "oak, 90, -v -x 2\nelm 12 -q\n  ash\t7\nyew,,3\n",
    "site.inc": "site = north\n+FromInclude = 1\n",
}

# In these tables a bar separates the alternatives.
FLAG = "true|false|True|FALSE|1|0|2 > 1"
COUNT = "0|1|2|7|600|2 * 3|$(n)|$INT(n)"
SIZE = "1|100|4096|2G|2 GB|1.5g|512 mb|100K|2500KB|1T|0.5|3.7|.5G|$(n)GB|2*99|Usage*3/2|undefined"
CONDITION = (
    "true|False|JobStatus==5|(time()-QDate)>3600|ExitCode=!=0&&NumJobStarts<3|ExitBySignal?true:false"
    '|HoldReason isnt "x"|regexp("^a.*\\.b",Owner)|member(ExitCode,{1,2})|!(a)|(a|x >'
)
SIGNAL = "SIGINT|sigusr1|9|15|SIGQUIT|SIGNOPE"
OUTPUT = "out|out.$(Cluster).$(Process)|data/o.$(Item)|/tmp/o|/dev/null|./o|data//o|two words/o|$$(Name).out"
COMMANDS = {
    "universe": "vanilla|Vanilla|local|5|nonsense",
    "arguments|args": r"""a b   c|$(Process) $(Item)|\"x\" y|it's|"a 'b c' ""d"" 'it''s' ''"|"""
    r""""a\b  c"|""|a"b|"'a"|"""
    r"""-n $INT(n,%03d)|$$(OpSys) $$([1+2])|a\\b c\|" a "|é ü|"$(words)"|$(words)""",
    "environment": """A=1|A=1;B=two words|"A=1 B='x y' C=""q"" D="|"""
    """"B=2 A=1 B=3"|A=$(Process)|"A='it''s'"|A=1; B=2|A""",
    "env": 'A=1;B=2|"A=1 B=2"',
    "getenv": "false|SURVEY|SURVEY_*|survey, SURVEY_SITE|SURVEY* !SURVEY_SITE",
    "initialdir|initial_dir|iwd": "data|data/|./data|/tmp|two words|data/deep/..|absent",
    "input|stdin": "in.txt|/dev/null|/etc/passwd|absent",
    "output|stdout": OUTPUT,
    "error|stderr": OUTPUT,
    "log": "job.log|./job.log|/tmp/job.$(Cluster).log|job.$(Process).log",
    "requirements": 'true|Memory>1024|TARGET.Arch=="ARM"|OpSys=="LINUX"&&Disk>5|OpSysAndVer=?="Debian12"'
    '|Cpus>2|HasFileTransfer|FileSystemDomain=="a"|MY.Memory>1|Gpus>0|Machine=="a" or b|Machine!="a"',
    "rank|preferences": "Memory|KFlops/1000+1|0|1.50|-Mips",
    "priority|prio": "0|5|-20|2+3|$(n)|high",
    "request_cpus|RequestCpus": "1|2|16|$(n)|Layers+1|undefined|0",
    "request_memory|RequestMemory": SIZE,
    "request_disk|RequestDisk": SIZE,
    "request_gpus": "0|1|2",
    "require_gpus": 'Capability>7|DeviceName=="A100"',
    "gpus_minimum_capability|gpus_maximum_capability": "7.5|8",
    "gpus_minimum_memory": "4G|2000",
    "gpus_minimum_runtime": "11.2|12",
    "request_licences|request_FPGAs": '1|0|2+1|"x.*"',
    "hold|nice_user|preserve_relative_paths|erase_output_and_error_on_restart": FLAG,
    "stream_output|stream_error|stream_input|transfer_input|transfer_output|transfer_error": FLAG,
    "transfer_executable": "true|False",
    "job_lease_duration": "5|600|2 * 30",
    "kill_sig_timeout": "0|30",
    "should_transfer_files": "YES|yes|NO|IF_NEEDED|if_needed|true|false|maybe",
    "when_to_transfer_output": "ON_EXIT|on_exit|ON_EXIT_OR_EVICT|ON_SUCCESS|later",
    "transfer_input_files": "in.txt|in.txt, big.dat|data|data/|in.txt,,data/a.csv|"
    "two words/in.txt|absent|/etc/passwd",
    "transfer_output_files": 'a|a, b/c ,d/|""|r.$(Process)',
    "transfer_output_remaps": r'"a=b"|"a = b/c; d = /tmp/e"|"a\;b=c"|a=b|"r=r.$(Process)"',
    "batch_name|JobBatchName": 'night|night run|"quoted"|run $(Cluster)',
    "description|notify_user|batch_id": 'text|two words|a@example.org|"quoted"',
    "notification": "never|Always|COMPLETE|error|sometimes",
    "email_attributes": "A|A, B C",
    "kill_sig|hold_kill_sig|remove_kill_sig": SIGNAL,
    "job_max_vacate_time|max_job_retirement_time|coresize|stack_size|next_job_start_delay": COUNT,
    "allowed_job_duration|allowed_execute_duration|keep_claim_idle": COUNT,
    "max_transfer_input_mb|max_transfer_output_mb|periodic_hold_subcode|on_exit_hold_subcode": COUNT,
    "max_retries|success_exit_code|retry_until": COUNT,
    "leave_in_queue|want_graceful_removal": CONDITION,
    "periodic_hold|periodic_release|periodic_remove|periodic_vacate|on_exit_hold|on_exit_remove": CONDITION,
    "retry_until": "ExitCode>3|ExitCode==2?true:ExitBySignal",
    "periodic_hold_reason|on_exit_hold_reason": '"too long"|strcat("ran ",RemoteWallClockTime)',
    "retry_request_memory": "4G|4G, 8G|RequestMemory*2",
    "retry_request_memory_max|retry_request_memory_increase": "8G|16000",
    "accounting_group|accounting_group_user": "physics|physics.hep|ada|two words",
    "concurrency_limits": "db|DB:2, licence.a|b a:0.5",
    "concurrency_limits_expr": 'strcat("db",":2")',
    "deferral_time": "1900000000|$(n)00000000|-5",
    "deferral_window|deferral_prep_time|cron_window|cron_prep_time": COUNT,
    "cron_minute|cron_hour|cron_day_of_month|cron_month|cron_day_of_week": "*|1|1-5|*/2|1,3,5|2-6/2",
    "image_size": "1000|2M",
    "+Crop|MY.Crop|+AccountingGroup|+ProjectName": '"rye"|"a\\b"|"say \\"hi\\""|"$(Item)"|""',
    "+Plot|my.Rows|+WantIt": "1|-2|1.50|1e3|TRUE|undefined|{1,2}|[a=1;b=2]|Width*2|a?:b|(1|",
}
MACROS = (
    "$(n)|$(N:9)|$(unset:4)|$(unset)|$(unset:$(n))|$(DOLLAR)x|$(words)|$(Process)|$(ProcId)|$(Cluster)"
    "|$(Step)|$(Row)|$(ItemIndex)|$(Item)|$(age)|$(rest)|$(site)|$(sum)|$INT(sum)|$INT(n,%04d)|$INT(half)"
    "|$INT(n,%x)|$REAL(sum)|$REAL(half,%.2f)|$REAL(half)|$CHOICE(Row,a,b,c,d,e,f,g,h)|$CHOICE(1,list)"
    "|$SUBSTR(path,2)|$SUBSTR(path,-3)|$SUBSTR(path,1,3)|$SUBSTR(path,1,-2)|$SUBSTR(path,99)|$ENV(SURVEY)"
    "|$ENV(UNSET)|$ENV(UNSET:none)|$RANDOM_CHOICE(only)|$RANDOM_INTEGER(4,4)|$$(Memory)|$$(Memory:1)|$|$n"
    "|$(|$()|$(a b)|$DIRNAME(path)|$BASENAME(path)|$Fdd(a/b/c/d.e)|$Fddb(/a/b/c)|$(name$(n))|$STRING(words)"
    "|$EVAL(sum)|$(SUBMIT_FILE)|$(JobId)|$(ARCH)|$(OPSYS)|$(IsLinux)"
)
PATHS = "raw/may/owls.tar.gz|/abs/file|plain|dir/|.hidden|a.b/c|./x.y"
PATH_OPTIONS = "p|d|n|x|nx|db|pn|pnx|dnx|xb|pb|f|fp|fn|qa|u|"
CONDITIONS = (
    "true|false|0|1|yes|$(n)|!$(n)|$(unset)|defined n|defined unset|! defined n|defined $(unset)"
    "|version >= 9.0|version < 8.8.1|version == 25.14"
)
QUEUES = (
    "|1|3|$(n)|1+1|in (a, b c)|2 in (a,b)|Item in a,b|in [1:] (a b c)|in [::2] (a b c)|in [-1:] (a b c)"
    "|in [1] (a b c)|in (\n a, b\n # none\n c\n)|from items.txt|Item,age from items.txt"
    "|Item, age, rest from [:3] items.txt|2 Item age from (\n a 1\n b , 2 3\n)|Item,age from (a 1)"
    "|matching data/*.csv|matching files data/*|matching dirs data/*|matching data/* *.txt"
    "|matching [1:] data/?.csv"
)


def populate(folder: Path) -> None:
    """Write the files that the descriptions name."""
    files.populate(folder, FILES)
    (folder / "run.sh").chmod(0o755)


def description(seed: int) -> str:
    random = Random(seed)

    def pick(alternatives: str) -> str:
        return random.choice(alternatives.split("|"))

    def setting(names: str) -> str:
        name = random.choice([str, str, str, str.upper, str.title])(pick(names))
        return f"{name}{pick(' = |=| =  ')}{pick(COMMANDS[names])}"

    lines = [setting(names) for names in random.sample(list(COMMANDS), random.randint(1, 7))]
    lines += [
        f"{pick('executable|Executable|cmd')} = {pick('/bin/true|run.sh|./run.sh|data/../run.sh')}",
        f'+Macros = "{pick(MACROS)} {pick(MACROS)}"',
        f'+Path = "$F{pick(PATH_OPTIONS)}(path)"',
        pick("# a comment||include : site.inc|include ifexist : site.inc|+Long = 1 + \\\n  2|n = $(n)0"),
        f"if {pick(CONDITIONS)}\n+Branch = 1\nelif {pick(CONDITIONS)}\n+Branch = 2\nelse\n+Branch = 3\nendif",
        pick("|||MY.Block @=end\n  1 +\n  2\n@end"),
    ]
    random.shuffle(lines)
    queues = QUEUES if random.random() < 0.97 else "-1|many|in (a|from absent.txt"
    macros = f"n = 3\nhalf = 2.5\nsum = $(n) + 4\nwords = x  y\nlist = p, q\nname3 = z\npath = {pick(PATHS)}"
    return "\n".join([macros, *lines, f"{pick('queue|Queue')} {pick(queues)}", ""])
