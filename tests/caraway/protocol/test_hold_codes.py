from caraway.agent import failures
from caraway.protocol.hold_codes import HoldCode, name_of


def test_agent_and_server_have_one_table_of_hold_codes():
    assert failures.HoldCode.IwdError is HoldCode.IwdError
    assert name_of(HoldCode.IwdError) == "IwdError"
