"""The submit language: what a description becomes in the queue, and what reaches the process."""

from dataclasses import replace

import pytest
from pytest import param

from tests.support.commands import HELD_JOB, populate


def queued(pool, work, text, *attributes, flags=()):
    """Submit the text from a file, byte for byte, and return the attributes of each job."""
    populate(work, {"job.sub": text})
    cluster = pool.run("condor_submit", "-terse", *flags, "job.sub", cwd=work).stdout.split(".")[0]
    return pool.rows("condor_q", cluster, "-af", *attributes)


def printed(pool, work, text):
    """Run one job to its end and return the lines of its standard output."""
    pool.submit(f"output = out\nlog = log\n{text}\nqueue\n", work)
    pool.run("condor_wait", "-wait", 40, "log", cwd=work)
    return (work / "out").read_text().splitlines()


def received_arguments(pool, work, text):
    populate(work, {"show.sh": "#!/bin/sh\nfor word; do printf '%s\\n' \"$word\"; done\n"})
    (work / "show.sh").chmod(0o755)
    return printed(pool, work, f"executable = show.sh\n{text}")


def received_environment(pool, work, text, **exported):
    lines = printed(replace(pool, env=pool.env | exported), work, f"executable = /usr/bin/env\n{text}")
    return dict(line.split("=", 1) for line in lines if "=" in line)


def refusal(pool, work, text):
    """Check that the description is refused and leaves no job behind; return the complaint."""
    populate(work, {"job.sub": f'+Probe = "{work.name}"\n{text}\n'})
    done = pool.run("condor_submit", "job.sub", cwd=work, check=False)
    assert done.returncode != 0
    assert pool.rows("condor_q", "-constraint", f'Probe == "{work.name}"', "-af", "ProcId") == []
    return done.stderr.lower()


# Arguments and environment


@pytest.mark.parametrize(("written", "expected"), [
    param(r"""-k   3 'red fox' \"tail\" *.csv $HOME a;b""",
          ["-k", "3", "'red", "fox'", '"tail"', "*.csv", "$HOME", "a;b"],
          id="bare form splits on blanks alone"),
    param(r'''"-t 'red  fox' ""tail"" 'isn''t' '' --at='x y' c:\dir"''',
          ["-t", "red  fox", '"tail"', "isn't", "", "--at=x y", r"c:\dir"],
          id="quoted form groups by apostrophes"),
])  # fmt: skip
def test_arguments_reach_the_process(pool, work, written, expected):
    assert received_arguments(pool, work, f"arguments = {written}") == expected


def test_a_quoted_phrase_is_refused_in_bare_arguments_and_works_once_rewritten(pool, work):
    assert "quote" in refusal(pool, work, HELD_JOB + 'arguments = --title "spring survey" -v\nqueue')
    rewritten = 'arguments = "--title \'""spring survey""\' -v"'
    assert received_arguments(pool, work, rewritten) == ["--title", '"spring survey"', "-v"]


@pytest.mark.parametrize(("written", "expected"), [
    param("SITE=north ridge;FLAGS=-Dx=1;MOTTO=it's \"fine\"",
          {"SITE": "north ridge", "FLAGS": "-Dx=1", "MOTTO": "it's \"fine\""},
          id="bare form splits on semicolons"),
    param("\"SITE='north ridge' LIST=a;b EMPTY= MOTTO='it''s \"\"fine\"\"'\"",
          {"SITE": "north ridge", "LIST": "a;b", "EMPTY": "", "MOTTO": "it's \"fine\""},
          id="quoted form splits on blanks"),
])  # fmt: skip
def test_environment_reaches_the_process(pool, work, written, expected):
    seen = received_environment(pool, work, f"environment = {written}")
    assert {name: seen.get(name) for name in expected} == expected


@pytest.mark.parametrize(("text", "expected"), [
    param("", [None, None, None], id="nothing is inherited by default"),
    param('environment = "LAB_ROOM=7"\ngetenv = true', ["main hall", "7", "on"],
          id="environment beats getenv"),
    param("getenv = LAB_*", ["main hall", "12", None], id="a pattern selects names"),
])  # fmt: skip
def test_getenv_passes_on_only_what_it_selects(pool, work, text, expected):
    exported = {"LAB_WING": "main hall", "LAB_ROOM": "12", "KETTLE": "on"}
    seen = received_environment(pool, work, text, **exported)
    assert [seen.get(name) for name in exported] == expected


def test_cmd_and_args_stand_for_executable_and_arguments(pool, work):
    assert printed(pool, work, "cmd = /bin/echo\nargs = by another name") == ["by another name"]


# Macros


def test_id_macros_give_each_job_its_own_ids(pool, work):
    text = HELD_JOB + '+Seen = "$(Cluster).$(Process) $(ClusterId).$(ProcId)"\nqueue 3\n'
    cluster = pool.submit(text, work)
    assert pool.rows("condor_q", cluster, "-af", "Seen") == [f"{cluster}.{n} {cluster}.{n}" for n in range(3)]


@pytest.mark.parametrize(("text", "expected"), [
    param('size = 9\n+Seen = "$(size:1) $(depth:4) [$(unset)] $(DOLLAR)5"\nqueue',
          ["9 4 [] $5"], id="defaults, unset names and a literal dollar"),
    param('+Seen = "$(path)"\npath = $(top)/runs\ntop = old\ntop = new\npath = $(path)/a\nqueue',
          ["new/runs/a"], id="expanded at the queue statement, and may extend themselves"),
    param('+Seen = "$ENV(SURVEY) $ENV(NO_SUCH_SURVEY:none)"\nqueue', ["owls none"], id="ENV"),
    param('draw = 100 + 7 * $(Process)\n+Seen = "$(draw)=$INT(draw) $INT(Process,%03d)"\nqueue 2',
          ["100 + 7 * 0=100 000", "100 + 7 * 1=107 001"], id="only INT does arithmetic"),
    param('f = raw/may/owls.tar.gz\n+Seen = "$Fp(f) $Fn(f) $Fx(f) $Fnx(f) $Fdb(f)"\nqueue',
          ["raw/may/ owls.tar .gz owls.tar.gz may"], id="F takes a path apart"),
    param('modes = fast, exact\n+Seen = "$CHOICE(Process, modes) $CHOICE(Process, x, y)"\nqueue 2',
          ["fast x", "exact y"], id="CHOICE"),
])  # fmt: skip
def test_macros_are_expanded(pool, work, text, expected):
    assert queued(replace(pool, env=pool.env | {"SURVEY": "owls"}), work, HELD_JOB + text, "Seen") == expected


def test_double_dollar_macros_are_filled_in_from_the_matched_slot(pool, work):
    text = "request_cpus = 3\narguments = $$(OpSys) $$(NoSuchFeature:plain) $$([TARGET.Cpus * 10])"
    system, fallback, cores = received_arguments(pool, work, text)
    assert (system, fallback) == ("LINUX", "plain")
    assert int(cores) in range(30, 161, 10)  # a slot may be larger than the request


# Attributes and requests


def test_custom_attributes_are_typed_expressions(pool, work):
    text = (
        HELD_JOB + '+Crop = "rye"\nMY.Rows = 6\n+Plants = Rows * 20\nMY.Wet = True\n+Unquoted = barley\nqueue'
    )
    shown = queued(pool, work, text, "Crop", "isString(Crop)", "Plants", "Wet", "Unquoted")
    assert shown == ["rye true 120 true undefined"]


def test_memory_counts_in_mebibytes_and_disk_in_kibibytes(pool, work):
    sizes = {
        "700": "700 700",
        "3GB": "3072 3145728",
        "1.5 g": "1536 1572864",
        "40M": "40 40960",
        "2500KB": "3 2500",
    }
    text = HELD_JOB + "request_memory = $(size)\nrequest_disk = $(size)\nqueue size from (\n{}\n)\n"
    assert queued(pool, work, text.format("\n".join(sizes)), "RequestMemory", "RequestDisk") == [
        *sizes.values()
    ]


def test_a_request_stays_an_expression(pool, work):
    cluster = pool.submit(
        HELD_JOB + "+Layers = 2\nrequest_cpus = Layers + 1\nrequest_memory = 256 * RequestCpus\nqueue", work
    )
    assert pool.rows("condor_q", cluster, "-af", "RequestCpus", "RequestMemory") == ["3 768"]
    pool.run("condor_qedit", cluster, "Layers", "4")
    assert pool.rows("condor_q", cluster, "-af", "RequestCpus", "RequestMemory") == ["5 1280"]


def test_a_minimal_job_gets_the_usual_defaults(pool, work):
    shown = queued(
        pool,
        work,
        HELD_JOB + "queue",
        "Cmd",
        "Iwd",
        "JobUniverse",
        "RequestCpus",
        "JobPrio",
        "In",
        "Out",
        "Err",
    )
    assert shown == [f"/bin/true {work} 5 1 0 /dev/null /dev/null /dev/null"]


# The queue statement


@pytest.mark.parametrize(("seen", "statement", "files", "expected"), [
    param("$(Item) $(Step) $(Row) $(Process)", "queue 2 in (oak, elm)", {},
          ["oak 0 0 0", "oak 1 0 1", "elm 0 1 2", "elm 1 1 3"], id="a count for each item"),
    param("$(tree)", "queue tree in oak, elm ash", {}, ["oak", "elm", "ash"], id="in, by commas or blanks"),
    param("$(line)", "queue line from list.txt", {"list.txt": "red oak, tall\nelm\n"},
          ["red oak, tall", "elm"], id="from a file, one variable takes the line"),
    param("$(tree)|$(age)|$(rest)",
          "queue tree, age, rest from (\n  oak, 90, -v -x 2\n  # felled\n  elm 12 -q\n)", {},
          ["oak|90|-v -x 2", "elm|12|-q"], id="from inline rows, the last variable takes the rest"),
    param("$(Item)", "queue from seq 40 5 50 |", {}, ["40", "45", "50"], id="from a command"),
    param("$(f)", "queue f matching files plots/*.csv",
          {"plots/b.csv": "", "plots/a.csv": "", "plots/c.txt": "", "plots/d.csv/x": ""},
          ["plots/a.csv", "plots/b.csv"], id="matching files"),
    param("$(Item) $(ItemIndex)", "queue in [1::2] (oak, elm, ash, yew, fir)", {},
          ["elm 1", "yew 3"], id="a slice keeps the original index"),
])  # fmt: skip
def test_each_form_of_queue_gives_its_jobs_their_items(pool, work, seen, statement, files, expected):
    populate(work, files)
    assert queued(pool, work, f'{HELD_JOB}+Seen = "{seen}"\n{statement}\n', "Seen") == expected


@pytest.mark.config("SUBMIT_PREVENT_MULTI_QUEUE = false")  # HTCondor 25.14 refuses them by default
def test_several_queue_statements_share_a_cluster_and_carry_settings_forward(pool, work):
    text = HELD_JOB + '+Crop = "rye"\n+Plot = 1\nqueue\n+Plot = 2\nqueue 2\n'
    assert queued(pool, work, text, "ProcId", "Crop", "Plot") == ["0 rye 1", "1 rye 2", "2 rye 2"]


# Layout of the file


@pytest.mark.parametrize(("text", "expected"), [
    param('# +Seen = "no"\n\n   # indented\n+Seen = "one \\\n    two #3"\nqueue\n', "one two #3",
          id="comments are whole lines, and a backslash continues one"),
    param('word = dos\r\n\r\n+Seen = "$(word)"\r\nqueue 1\r\n', "dos", id="CRLF line ends"),
    param('Word=Kept\nREQUEST_CPUS\t=\t2\nmy.SEEN = strcat("$(wORD)", requestcpus)\nQUEUE', "Kept2",
          id="any letter case, and no final newline"),
    param('site_queue = long\n+Seen = "in"\nqueue\n', "in", id="unknown keys are accepted"),
    param('big = false\nif $(big)\n v = a\nelif defined big\n v = b\nelse\n v = c\nendif\n'
          '+Seen = "$(v)"\nqueue\n', "b", id="if, elif and else"),
    param('a = 1\nb = 1\ninclude : site.inc\nc = 3\n+Seen = "$(a)$(b)$(c)"\nqueue\n', "123",
          id="include acts where it stands"),
])  # fmt: skip
def test_the_file_is_read_whatever_its_layout(pool, work, text, expected):
    populate(work, {"site.inc": "b = 2\nc = 2\n"})
    assert queued(pool, work, HELD_JOB + text, "Seen") == [expected]


def test_a_misspelt_command_draws_a_warning(pool, work):
    populate(work, {"job.sub": HELD_JOB + "reqest_memory = 4GB\nqueue\n"})
    assert "reqest_memory" in pool.run("condor_submit", "job.sub", cwd=work).stderr


# The command line


def test_assignments_come_before_the_file_and_appended_lines_after_it(pool, work):
    text = HELD_JOB + 'b = file\nc = file\nbatch_name = file\n+Seen = "$(a) $(b) $(c)"\nqueue\n'
    flags = ("a=given", "b=given", "-a", "c = appended", "-batch-name", "night run")
    assert queued(pool, work, text, "Seen", "JobBatchName", flags=flags) == ["given file appended night run"]


def test_the_description_may_come_from_standard_input(pool, work):
    cluster = pool.run("condor_submit", "-terse", cwd=work, stdin=HELD_JOB + "queue 2\n").stdout.split(".")[0]
    assert pool.rows("condor_q", cluster, "-af", "ProcId", "Iwd") == [f"0 {work}", f"1 {work}"]


# Refusals


@pytest.mark.parametrize(("text", "cause"), [
    param("hold = true\nqueue", "executable", id="no executable"),
    param("executable = absent.sh\nhold = true\nqueue", "absent.sh", id="missing executable"),
    param("executable = dos.sh\nhold = true\nqueue", "crlf", id="script with CRLF line ends"),
    param(HELD_JOB + "initialdir = nowhere\nqueue", "nowhere", id="missing initialdir"),
    param(HELD_JOB + "requirements = (Memory > 100\nqueue", "requirements", id="unparsable requirements"),
    param(HELD_JOB + "request_memory = 512 = auto\nqueue", "memory", id="request that does not parse"),
    param(HELD_JOB + "queue name from absent.txt", "absent.txt", id="missing item list"),
])  # fmt: skip
def test_a_faulty_description_is_refused_with_its_cause(pool, work, text, cause):
    populate(work, {"dos.sh": "#!/bin/sh\r\necho hello\r\n"})
    (work / "dos.sh").chmod(0o755)
    assert cause in refusal(pool, work, text)
