import pytest

from caraway.protocol.hold_codes import HoldCode
from console.jobs.descriptions import hold_cause


@pytest.mark.parametrize("code", HoldCode, ids=lambda code: code.name)
def test_every_hold_code_has_words_for_the_pages(code):
    assert "with code" not in hold_cause(code, 0)


def test_any_other_hold_code_is_shown_as_its_number():
    assert hold_cause(777, 0) == "held with code 777"
