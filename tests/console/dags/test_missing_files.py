"""A DAG's preview names the files that its upload lacks."""

import io

import pytest

from scheduler.submit import uploads

TRUE = "executable = /bin/true\n"


@pytest.mark.parametrize(("dag", "submit_file", "missing"), [
    ("JOB a a.sub", "executable = run.sh\ntransfer_input_files = in/, ./", []),
    ("JOB a a.sub\nJOB b b.sub", "executable = python3.12", ["b.sub"]),
    ("JOB a a.sub", "executable = rnu.sh\ninput = in/two", ["in/two", "rnu.sh"]),
    ('JOB a a.sub\nVARS a kind="py"', "executable = $(JOB).$(kind)", ["a.py"]),
    ("JOB a {\nexecutable = bin/fit\n}", TRUE, ["bin/fit"]),
    ("JOB a a.sub\nSCRIPT PRE a pre.sh\nSCRIPT POST a /bin/true", f"{TRUE}input = made", ["pre.sh"]),
    ("JOB a a.sub NOOP\nJOB b a.sub\nPARENT a CHILD b", f"{TRUE}input = made", []),
    ("JOB a a.sub", "executable = run.$$(OpSys).sh", []),
    ("JOB a a.sub", "not a command", []),
])  # fmt: skip
def test_it_names_missing_programs_and_the_inputs_that_no_node_could_make(
    grid, ada, owner, dag, submit_file, missing
):
    upload = uploads.begin(owner)
    files = {"flow.dag": dag, "a.sub": f"{submit_file}\nqueue", "run.sh": "true", "in/one": "1"}
    for name, text in files.items():
        uploads.add(upload, f"tides/{name}", io.BytesIO(text.encode()), len(text))
    page = ada.post("/submit/dag/preview/", {"upload": upload.id})
    assert page.context["missing"] == [f"tides/{name}" for name in missing]
