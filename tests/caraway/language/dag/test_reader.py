import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caraway.errors import BadInput
from caraway.language.dag import limits
from caraway.language.dag.local import gather, rescue_numbers
from caraway.language.dag.reader import read_sources
from caraway.language.dag.rescue import rescue_text
from caraway.language.dag.workflow import Kind, Options, Script, Sources

DIAMOND = """\
# A diamond
JOB split a.sub
JOB left b.sub DIR west NOOP
JOB right {
    executable = c
}
SUBDAG EXTERNAL merge inner.dag DONE
FINAL tidy d.sub

PARENT split CHILD left right
PARENT left right CHILD merge
VARS left size="2" APPEND_IT="no"
RETRY ALL_NODES 2 UNLESS-EXIT 9
SCRIPT DEFER 4 60 DEBUG pre.log ALL PRE left check.sh $JOB
ABORT-DAG-ON right 3 RETURN 1
PRE_SKIP left 75
PRIORITY left -4
CATEGORY left slow
MAXJOBS slow 2
"""


def read(text, others=None, rescue=0, **options):
    return read_sources(Sources(["f.dag"], {"f.dag": text, **(others or {})}, rescue), Options(**options))


def nodes(*arguments, **keywords):
    return {node.name: node for node in read(*arguments, **keywords).nodes if node.kind != Kind.JOIN}


def parents(node):
    found = [parents(parent) if parent.kind == Kind.JOIN else [parent.name] for parent in node.parents]
    return sorted({name for names in found for name in names})


def meaning(workflow):
    return [
        (n.name, n.kind, n.done, n.priority, n.category, n.layer, parents(n), n.work) for n in workflow.nodes
    ]


def jobs(names):
    return "".join(f"JOB {name} a.sub\n" for name in names.split())


def test_each_command_reaches_its_node():
    workflow = read(DIAMOND)
    split, left, right, merge, tidy = workflow.nodes
    assert [node.layer for node in workflow.nodes] == [0, 1, 1, 2, 3]
    assert (parents(merge), merge.kind, merge.done) == (["left", "right"], Kind.SUBDAG, True)
    assert (left.work.directory, left.work.noop, left.priority, left.category) == ("west", True, -4, "slow")
    assert left.work.prepended == {"size": "2", "APPEND_IT": "no"}
    assert (left.work.pre, left.work.pre_skip) == (
        Script(["check.sh", "$JOB"], 4, 60, "pre.log"),
        75,
    )
    assert (right.work.abort_on, right.work.abort_return) == (3, 1)
    assert workflow.descriptions[right.work.inline] == "    executable = c"
    assert (split.work.retries, split.work.unless_exit, tidy.work.retries) == (2, 9, 0)
    assert workflow.category_limits == {"slow": 2}


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param("\ufeff" + DIAMOND.replace("\n", "\r\n"), id="on Windows"),
        pytest.param(
            DIAMOND.replace("\n", " \t\n").replace("\nJOB ", "\n  Job\t").rstrip(), id="stray blanks"
        ),
        pytest.param(
            DIAMOND.lower().replace("$job", "$JOB").replace("append_it", "APPEND_IT"), id="lower case"
        ),
        pytest.param(DIAMOND.replace("MAXJOBS slow", "MAXJOBS \\\n# why\n  slow"), id="continued line"),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(saved):
    assert meaning(read(saved)) == meaning(read(DIAMOND))


def test_the_last_line_wins_whether_it_names_one_node_or_all():
    found = nodes(
        'RETRY a 1\nRETRY ALL_NODES 2\nRETRY b 3\nVARS a x="1"\nVARS a APPEND x="2"\n' + jobs("a b")
    )
    assert (found["a"].work.retries, found["b"].work.retries) == (2, 3)
    assert (found["a"].work.prepended, found["a"].work.appended) == ({}, {"x": "2"})


def test_a_variable_escapes_only_quotes_and_backslashes():
    (node,) = read(jobs("a") + r'VARS a x = "\"q\" a\\b c\d"+Tag=""').nodes
    assert node.work.prepended == {"x": r'"q" a\b c\d', "+Tag": ""}


@pytest.mark.parametrize(
    "name",
    ["a.b+c", "$(x)", "<b>&", "it's", 'a"b', "#1", "naïve\u00a0名", "a,b;c", "two words", "end\\", "'q'"],
)
def test_names_are_literal_and_survive_a_rescue_file(name):
    word = f'"{name}"' if '"' not in name else name
    rescue = {"f.dag.rescue001": rescue_text("f.dag", 0, 2, [name], ["other"])}
    found = nodes(f"JOB {word} {word}\nJOB other a.sub\nPARENT {word} CHILD other\n", rescue, rescue=1)
    assert (found[name].work.file, found[name].done, found["other"].done) == (name, True, False)
    assert parents(found["other"]) == [name]


def test_splices_scope_names_folders_and_categories_and_are_joined_at_their_ends():
    part = jobs("x y z") + "PARENT x CHILD y z\nCATEGORY x own\nCATEGORY y +all\nMAXJOBS own 1\n"
    workflow = read(
        "SPLICE s p.dag DIR sub\nSPLICE t p.dag DIR sub\nPARENT s CHILD t\n"
        "RETRY ALL_NODES 5\nMAXJOBS t+own 7",
        {"sub/p.dag": part},
    )
    found = {node.name: node for node in workflow.nodes}
    assert parents(found["t+x"]) == ["s+y", "s+z"]
    assert (found["t+x"].work.directory, found["t+x"].work.retries) == ("sub", 0)
    assert (found["s+x"].category, found["s+y"].category) == ("s+own", "+all")
    assert workflow.category_limits == {"s+own": 1, "t+own": 7}


def test_many_parents_of_many_children_cost_their_sum():
    above, below = (" ".join(f"{side}{n}" for n in range(300)) for side in "ab")
    workflow = read(f"{jobs(above)}{jobs(below)}PARENT {above} CHILD {below}")
    assert sum(len(node.children) for node in workflow.nodes) == 600
    assert (workflow.nodes[-1].layer, len(parents(workflow.nodes[-1]))) == (1, 300)


def test_what_concerns_the_whole_dag_is_kept_or_warned_of():
    workflow = read(
        jobs("a") + "CONFIG c\nENV GET A B\nENV SET x=1; y=2\nSET_JOB_ATTR Project = 4\nDOT f.dot\n",
        {"c": "dagman_max_jobs_submitted = 3\nDAGMAN_USE_STRICT = 0\n"},
    )
    assert (workflow.settings, workflow.attributes) == ({"max_jobs": 3}, {"Project": "4"})
    assert (workflow.wanted_variables, workflow.variables) == (["A", "B"], {"x": "1", "y": "2"})
    assert [warning.split(" is ")[0] for warning in workflow.warnings] == [
        "line 2 of c: DAGMAN_USE_STRICT",
        "line 6 of f.dag: DOT",
    ]


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("PARENT a CHILD b\nPARENT b CHILD c\nPARENT c CHILD a", "6 of f.dag", "cycle: a -> b -> c -> a."),
        ("PARENT b CHILD b", "4 of f.dag", "cycle: b -> b."),
        ("PARENT a CHILD B", "4 of f.dag", "no node named B. Letter case counts in names"),
        ("JOB b other.sub", "4 of f.dag", "name b is already used, on line 2 of f.dag"),
        ("INCLUDE dup", "2 of dup", "name c is already used, on line 3 of f.dag"),
        ("JOB s+c a.sub\nSPLICE s dup", "2 of dup", "name s+c is already used, on line 4 of f.dag"),
        ("INCLUDE f.dag", "4 of f.dag", "loop: f.dag -> f.dag"),
        ("INCLUDE missing", "4 of f.dag", "missing is not among"),
        ("JOB child a.sub", "4 of f.dag", "child is a keyword"),
        ("JOB d", "4 of f.dag", "needs a submit file"),
        ("JOB d a.sub # why", "4 of f.dag", "A comment needs a line of its own"),
        ("JOB d {\nexecutable = x", "4 of f.dag", "never closed"),
        ("PARENT a b", "4 of f.dag", "CHILD"),
        ("RETRY a many", "4 of f.dag", "whole number, and found 'many'"),
        ("VARS a x=1", "4 of f.dag", 'name="value"'),
        ('VARS a queue_name="x"', "4 of f.dag", "cannot be the name of a variable"),
        ("FINAL z a.sub\nPARENT a CHILD z", "5 of f.dag", "FINAL node z cannot be"),
        ("FINAL y a.sub\nFINAL z a.sub", "5 of f.dag", "already a FINAL node"),
        ("SERVICE d a.sub", "4 of f.dag", "SERVICE is not supported"),
        ("executable = x", "4 of f.dag", "Expected a DAG command"),
        ("JOB d\0 a.sub", "4 of f.dag", "NUL"),
    ],
)
def test_a_fault_is_refused_with_its_file_its_line_and_the_names(text, place, cause):
    with pytest.raises(BadInput) as refusal:
        read(jobs("a b c") + text, {"dup": "\nJOB c a.sub"})
    assert str(refusal.value).startswith(f"line {place}: ")
    assert cause in str(refusal.value)


@pytest.mark.parametrize("limit", ["MAX_NODES", "MAX_TEXT", "MAX_FILES"])
def test_splices_that_multiply_are_stopped_by_each_limit(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1000)
    doubling = {str(n): f"SPLICE l {n + 1}\nSPLICE r {n + 1}" for n in range(30)} | {"30": jobs("a")}
    with pytest.raises(BadInput, match="than 1,000"):
        read("SPLICE s 0", doubling)


def test_a_long_chain_needs_no_deep_stack_and_a_long_cycle_is_named_briefly():
    chain = "".join(f"JOB n{n} a.sub\nPARENT n{n} CHILD n{n + 1}\n" for n in range(3000)) + jobs("n3000")
    assert read(chain).nodes[-1].layer == 3000
    with pytest.raises(BadInput, match=r"n19 -> \(2,981 more\) -> n0\.$"):
        read(chain + "PARENT n3000 CHILD n0")


def test_gathered_sources_give_the_server_the_same_dag(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/f.dag").write_text("INCLUDE more\n" + jobs("a"))
    (tmp_path / "run/more").write_text(jobs("b"))
    (tmp_path / "run/f.dag.rescue002").write_text("DONE b\nDONE gone\n")
    options = Options(use_dag_dir=True)
    assert rescue_numbers(["run/f.dag"], str(tmp_path)) == [2]
    sources, workflow = gather(["run/f.dag"], str(tmp_path), options)
    assert meaning(read_sources(sources, options)) == meaning(workflow)
    assert [(node.done, node.work.directory) for node in workflow.nodes] == [(True, "run"), (False, "run")]
    assert "no longer has a node named gone" in workflow.warnings[0]


WORDS = st.sampled_from(
    [*DIAMOND.split(), "SPLICE", "INCLUDE", "part", "f.dag", "ENV", "SET", "CONFIG", "@=x", *"\\\"'\r"]
)
LINES = st.sampled_from(DIAMOND.splitlines()) | st.lists(WORDS | st.text(max_size=3), max_size=6).map(
    " ".join
)


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(LINES, max_size=4), st.lists(LINES, max_size=3))
def test_any_text_gives_an_ordered_graph_or_a_refusal_with_its_place(lines, part):
    try:
        workflow = read(DIAMOND + "\n".join(lines), {"part": "\n".join([jobs("p"), *part])})
    except BadInput as refusal:
        assert refusal.file and refusal.line
    else:
        order = {node: at for at, node in enumerate(workflow.nodes)}
        assert all(order[parent] < at for node, at in order.items() for parent in node.parents)
