import os

from scheduler.remote.htcondor import bindings


def test_the_process_does_not_leave_while_files_are_on_their_way(tmp_path, monkeypatch):
    """It deletes its folder as it leaves, and a large transfer may outlast its idle time."""
    for name in ("tokens", "scratch"):
        (tmp_path / name).mkdir()
    waits = []

    def idle(*_):
        waits.append(sorted(os.listdir(tmp_path)))
        if len(waits) == 3:
            (tmp_path / "scratch").rmdir()
        return [], [], []

    monkeypatch.setattr(bindings.select, "select", idle)
    assert bindings._next_call(str(tmp_path)) == ""
    assert waits == [["scratch", "tokens"]] * 3
