import pytest
from django.template.loader import render_to_string


@pytest.mark.parametrize(("seconds", "label"), [(0.4, "under 1 s later"), (90, "+1 min 30 s")])
def test_the_end_of_the_axis_reads_well_however_short_the_run(rf, seconds, label):
    context = {"timeline": {"start": 1e9, "seconds": seconds}}
    assert f"<span>{label}</span>" in render_to_string(
        "dags/_timeline.html", context | {"request": rf.get("/")}
    )
