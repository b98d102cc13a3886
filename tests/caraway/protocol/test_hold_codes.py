"""Hold codes, as NumHoldsByReason names them."""

from caraway.protocol.hold_codes import name_of


def test_a_code_has_htcondors_name_and_an_unknown_one_goes_by_its_number():
    assert (name_of(14), name_of(777)) == ("IwdError", "Code777")
