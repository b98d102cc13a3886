"""Lines, conditions, includes and the queue statement."""

import tracemalloc

import pytest
from pytest import param

from caraway.language.submit import local_inputs


@pytest.mark.parametrize(("statement", "expected"), [
    ("queue 1 + 1", ["||0", "||0"]),
    ("iterate", ["||0"]),
    ("queue 2 a in x,y", ["x||0", "x||0", "y||1", "y||1"]),
    ("queue a in (\n x, y\n # none\n\n z\n)", ["x||0", "y||1", "z||2"]),
    ("queue a in [1] (x y z)", ["y||1", "z||2"]),
    ("queue a in [::2] (x y z)", ["x||0", "z||2"]),
    ("queue a in [-1:] (x y z)", ["z||2"]),
    ("queue a, b from [:2] items.txt", ["oak|90, -v -x 2|0", "elm|12 -q|1"]),
    ("queue a b from (\nx\ny,,z\n)", ["x||0", "y|,z|1"]),
    ("queue a, b from (x 1)", ["x|1|0"]),
    ('queue from table (\na,b\n"x, y",2\n)', ["x, y|2|0"]),
    ('queue from table (\na,b\n,\n"x\ny",2\n)', ["x\ny|2|0"]),
    ("queue a from table (\nx,1\ny,2\n)", ["x||0", "y||1"]),
    ("queue a, b from (x,\xa01)", ["x|1|0"]),
    ("queue a from seq 4 5 |", ["4||0", "5||1"]),
    ("queue a matching files data/*", ["data/a.csv||0", "data/b.csv||1"]),
    ("queue a matching dirs data/*", ["data/deep/||0"]),
    ("queue a matching [ib]*.dat big.*", ["big.dat||0"]),
    ("a = 1\nqueue\nqueue 0\nb = 2\nqueue a in (x)\nqueue", ["1||0", "x|2|0", "1|2|0"]),
])  # fmt: skip
def test_each_form_of_queue_gives_its_jobs_their_items(submitter, statement, expected):
    assert submitter.seen(f'+Seen = "$(a)|$(b)|$(Row)"\n{statement}') == expected


def test_ids_in_the_queue_line_are_htcondors_stand_ins_and_bring_a_warning(submitter):
    text = '+Seen = "$(a)"\nqueue a in (x$(Cluster), y$(Process), $INT(Cluster,%04d))'
    assert submitter.seen(text) == ["x1", "y0", "0001"]
    assert "before any job exists" in "".join(submitter.expand(text).warnings)

    text = '+Seen = "$(a)"\nqueue a in (\nx$(Cluster)\ny$(Process)\n)'
    assert submitter.seen(text) == ["x7", "y1"]
    assert not submitter.expand(text).warnings


@pytest.mark.parametrize(("condition", "holds"), [
    ("true", True), ("No", False), ("$(n)", True), ("!$(n)", False), ("$(unset)", False), ("$(n) > 3", False),
    ("defined n", True), ("! defined n", False), ("defined unset", False), ("defined $(unset)", False),
    ("version >= 9.0", True), ("version < 8.8.1", False),
])  # fmt: skip
def test_a_condition_chooses_its_branch(submitter, condition, holds):
    assert submitter.seen(f"n = 3\nif {condition}\n+Seen = true\nelse\n+Seen = false\nendif\nqueue") == [
        holds
    ]


@pytest.mark.parametrize(("text", "expected"), [
    param("MY.Seen @=end\n 1 *\n # no\n 1\n@end\n+Seen = $INT(MY.Other)\nMY.Other = 5", 5, id="a block"),
    param('x @=end\none\ntwo\n@end\n+Seen = "$(x)"', "one\ntwo", id="a block keeps its lines"),
    param("if$(N:1) = 2\n+Seen = $(if1)", 2, id="a name may begin with a keyword"),
    param("+Seen = 1\nif false\nelse$(N:1) = 2\n+Seen = 2\nendif", 1, id="such a name takes no branch"),
    param("if false\nif true\n+Seen = 1\nendif\nqueue from (\nendif\n)\nelif true\n+Seen = 2\nendif", 2,
          id="a branch that is not taken is skipped whole"),
    param('include ifexist : absent\ninclude : site.inc\n+Seen = "$(site)"', "north", id="include"),
    param('include command : echo site = south\n+Seen = "$(site)"', "south", id="include a command's output"),
])  # fmt: skip
def test_blocks_branches_and_includes_give_the_lines_that_count(submitter, text, expected):
    assert submitter.seen(f"{text}\nqueue") == [expected]


@pytest.mark.parametrize("save", [
    param(lambda text: text.replace("\n", "\r\n").encode(), id="CRLF"),
    param(lambda text: text.replace("\n", "\r").encode(), id="CR"),
    param(lambda text: text.encode("utf-8-sig"), id="byte-order mark"),
    param(lambda text: f"\n{text}".replace("\n", " \t\n\n").encode(), id="blank lines"),
    param(lambda text: text.rstrip().encode(), id="no last line end"),
])  # fmt: skip
def test_files_as_people_save_them_give_the_same_jobs(submitter, save):
    (submitter.folder / "job.inc").write_bytes(save('+Seen = "$(a)|$(b)"\nqueue a, b from list\n'))
    (submitter.folder / "list").write_bytes(save("été, 1\nelm, 2\n"))
    assert submitter.seen("include : job.inc") == ["été|1", "elm|2"]


def test_a_file_with_no_queue_statement_queues_one_job_and_says_so(submitter):
    expansion = submitter.expand("")
    assert (expansion.count, expansion.warnings) == (
        1,
        ["There is no queue statement, so one job is queued."],
    )


def test_a_job_stores_only_what_differs_from_its_cluster(submitter):
    jobs = submitter.expand(
        "arguments = $(n)\noutput = $(out)\nqueue n, out from (\n1 o\n1 o\n2 o\n1\n)"
    ).jobs
    silent = {"Out": '"/dev/null"', "TransferOut": "false", "StreamOut": "undefined"}
    assert list(jobs) == [{}, {}, {"Args": '"2"'}, silent]


def test_jobs_in_one_statement_get_the_ads_that_they_would_get_alone(submitter):
    text = "request_cpus = $(c)\nrequest_gpus = $(g)\ngpus_minimum_memory = $(m)\n+RequestDisk = $(m:9)\n"
    rows = ["1,,1", "1,,2", "2,1,1", "2,1,2", "1,,1", *(f"{n},{n % 2},3" for n in range(1, 300))]
    together = submitter.ads(f"{text}queue c, g, m from (\n" + "\n".join(rows) + "\n)")
    assert together == submitter.ads(text + "".join(f"queue c, g, m from ({row})\n" for row in rows))


def test_memory_does_not_grow_with_the_count(submitter):
    def peak(count):
        jobs = submitter.expand(f"arguments = $(Process)\nqueue {count}").jobs
        tracemalloc.start()
        assert sum(1 for _ in jobs) == count
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < peak(1_000) + 20_000


def test_spooling_names_each_input_once(submitter):
    description = submitter.parse(
        "input = in.txt\ntransfer_input_files = data/, c$(Cluster).$(Process)\nqueue 2"
    )
    names = ["run.sh", "data/", "c9.0", "in.txt", "c9.1"]
    assert local_inputs(description, 9) == [f"{submitter.folder}/{name}" for name in names]
