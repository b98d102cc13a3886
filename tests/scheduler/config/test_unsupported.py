"""A knob that would change what jobs do is refused, where others are only listed as ignored."""

import pytest

from caraway.errors import BadInput
from caraway.language.dag.reader import read_sources
from caraway.language.dag.workflow import Options, Sources
from scheduler.models import Setting
from scheduler.operations.config.imports import import_text


@pytest.mark.parametrize("text", [
    "STARTER.USER_JOB_WRAPPER = /site/wrap.sh",
    "Singularity_Job = !isUndefined(TARGET.SingularityImage)",
    'STARTER.STARTER_JOB_ENVIRONMENT = "SITE=lab"',
    "JOB_TRANSFORM_NAMES = Project",
    "DAGMAN_DEFAULT_APPEND_VARS = true",
    "TAG_SETTINGS_old = SITE_HOOK_PREPARE_JOB = /site/wrap.sh",
])  # fmt: skip
def test_a_knob_that_would_change_results_is_refused(admin, text):
    with pytest.raises(BadInput, match="would change jobs' results"):
        import_text(f"NUM_CPUS = 3\n{text}", admin)
    assert not Setting.objects.exists()


def test_one_that_is_off_or_was_stored_earlier_blocks_nothing(admin):
    Setting.objects.create(name="SITE_HOOK_PREPARE_JOB", value="/site/wrap.sh")
    text = "SINGULARITY_JOB = false\nDAGMAN_AUTO_RESCUE = True\nTAG_SETTINGS_big = NUM_CPUS = 64"
    assert import_text(text, admin).ignored == ["SINGULARITY_JOB", "DAGMAN_AUTO_RESCUE"]


def test_a_dags_config_file_is_refused_such_a_knob():
    def read(config):
        texts = {"f.dag": "CONFIG c\nJOB A a.sub", "c": config}
        return read_sources(Sources(["f.dag"], texts, 0), Options())

    assert len(read("DAGMAN_REMOVE_NODE_JOBS = true").warnings) == 1
    with pytest.raises(BadInput, match="line 1 of c: DAGMAN_NODE_JOB_FAILURE_TOLERANCE is not supported"):
        read("DAGMAN_NODE_JOB_FAILURE_TOLERANCE = 3")
