"""The commands of self-checkpointing."""

import pytest


@pytest.mark.parametrize(("line", "cause"), [
    ("checkpoint_exit_code = 256", "from 0 to 255"),
    ("transfer_checkpoint_files = state, ../saved", "'../saved' is not inside"),
    ("transfer_checkpoint_files = /data/state", "'/data/state' is not inside"),
    ("checkpoint_destination = s3://bucket/", "not supported"),
])  # fmt: skip
def test_a_checkpoint_that_could_not_be_taken_is_refused(submitter, line, cause):
    assert cause in submitter.refusal(f"{line}\nqueue").cause


def test_files_with_no_exit_code_draw_a_warning(submitter):
    (warning,) = submitter.expand("transfer_checkpoint_files = state\nqueue").warnings
    assert "Without checkpoint_exit_code" in warning
