import os
import shutil

from caraway.agent.scratch import ScratchSpace


def test_an_agent_in_a_copy_of_a_home_leaves_the_originals_scratch_folders(tmp_path):
    (tmp_path / "home").mkdir()
    original = ScratchSpace(tmp_path / "home", tmp_path)
    shutil.copytree(tmp_path / "home", tmp_path / "copy", symlinks=True)
    ScratchSpace(tmp_path / "copy", tmp_path).close()
    assert os.path.isdir(original.root)
    original.close()
    assert not os.path.exists(original.root)
