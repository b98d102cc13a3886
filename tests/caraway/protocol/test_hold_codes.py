from caraway.protocol.hold_codes import name_of


def test_a_code_has_htcondors_name_or_else_is_named_by_its_number():
    assert name_of(14) == "IwdError"
    assert name_of(777) == "Code777"
