"""How a DAG file describes its nodes, and takes in other files."""

from tests.support.commands import jobs


def test_vars_reach_the_submit_file_with_their_quoting_and_the_last_definition_wins(flow, work):
    flow.write("show.sh", "#!/bin/sh\nprintf '[%s]' \"$@\"\n")
    flow.write(
        "show.sub",
        "executable = show.sh\narguments = \"'$(title)' $(size)\"\noutput = $(stem).out\nqueue\n",
    )
    dag = flow.submit(r"""
        JOB plain show.sub
        JOB fancy show.sub
        VARS ALL_NODES stem="result-$(JOB)" title="no title" size="1"
        VARS fancy title="the \"\"red\"\" fox''s a\\b" size="20 30"
        VARS fancy My.Sample="\"batch 7\""
    """)
    assert flow.result(dag, "ExitCode") == "0"
    assert (work / "result-plain.out").read_text() == "[no title][1]"
    assert (work / "result-fancy.out").read_text() == '[the "red" fox\'s a\\b][20][30]'
    assert flow.ended(dag, "DAGNodeName", "Sample") == ["fancy batch 7", "plain undefined"]


def test_dir_is_where_a_node_finds_its_files_and_runs_its_scripts(flow, work):
    for site in ("north", "south"):
        flow.write(f"{site}/reading.txt", f"from the {site}\n")
        flow.write(f"{site}/copy.sub", "executable = /bin/cat\ninput = reading.txt\noutput = copy.txt\nqueue")
    flow.write("south/keep.sh", "#!/bin/sh\ncp copy.txt kept.txt\n")
    dag = flow.submit("JOB n copy.sub DIR north\nJOB s copy.sub DIR south\nSCRIPT POST s keep.sh\n")
    assert flow.result(dag, "ExitCode") == "0"
    assert (work / "north/copy.txt").read_text() == "from the north\n"
    assert (work / "south/kept.txt").read_text() == "from the south\n"
    assert not (work / "copy.txt").exists()


def test_submit_descriptions_can_live_in_the_dag_file(flow):
    dag = flow.submit("""
        SUBMIT-DESCRIPTION tile {
            executable = step.sh
            arguments = $(JOB) row $(row)
        }
        JOB upper tile
        JOB lower tile
        VARS upper row="1"
        VARS lower row="2"
        JOB stitch {
            executable = step.sh
            arguments = stitched
            request_memory = 321
        }
        PARENT upper lower CHILD stitch
    """)
    assert flow.result(dag, "ExitCode") == "0"
    *tiles, last = flow.trace()
    assert (sorted(tiles), last) == (["lower row 2", "upper row 1"], "stitched")
    assert "stitch 321" in flow.ended(dag, "DAGNodeName", "RequestMemory")


def test_a_submit_file_is_read_only_when_its_node_is_ready(flow):
    flow.write("plan.txt", "executable = step.sh\narguments = $(piece)\nqueue piece in (red green)\n")
    flow.write("plan.sub", "executable = /bin/cat\ninput = plan.txt\noutput = planned.sub\nqueue\n")
    dag = flow.submit("JOB plan plan.sub\nJOB act planned.sub\nPARENT plan CHILD act\n")
    assert flow.result(dag, "ExitCode") == "0"
    assert sorted(flow.trace()) == ["green", "red"]


def test_included_files_are_read_as_if_they_stood_in_the_dag_file(flow):
    flow.write("nodes.inc", jobs("second") + "INCLUDE edges.inc\n")
    flow.write("edges.inc", "PARENT first CHILD second\n")
    dag = flow.submit('JOB first step.sub\nINCLUDE nodes.inc\nVARS second note="of two"\n')
    assert flow.result(dag, "ExitCode", "DAG_NodesTotal") == "0 2"
    assert flow.trace() == ["first", "second of two"]


def test_a_splice_joins_the_same_dag_under_scoped_node_names(flow):
    flow.write("pair.dag", jobs("reduce map") + "PARENT map CHILD reduce\n")
    dag = flow.submit("""
        JOB teardown step.sub
        JOB setup step.sub
        SPLICE core pair.dag
        PARENT setup CHILD core
        PARENT core CHILD teardown
    """)
    order = ["setup", "core+map", "core+reduce", "teardown"]
    assert flow.result(dag, "ExitCode") == "0"
    assert flow.trace() == order
    assert flow.ended(dag, "DAGNodeName") == sorted(order)


def test_an_external_subdag_is_one_node_with_a_controller_of_its_own(flow):
    flow.write("inner.dag", jobs("in1 in2") + "PARENT in1 CHILD in2\n")
    dag = flow.submit("SUBDAG EXTERNAL nested inner.dag\nJOB last step.sub\nPARENT nested CHILD last\n")
    assert flow.result(dag, "ExitCode", "DAG_NodesTotal") == "0 2"
    assert flow.trace() == ["in1", "in2", "last"]
    nodes = dict(row.split() for row in flow.ended(dag, "DAGNodeName", "ClusterId"))
    assert sorted(nodes) == ["last", "nested"]
    assert flow.ended(nodes["nested"], "DAGNodeName") == ["in1", "in2"]
