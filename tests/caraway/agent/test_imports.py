import subprocess
import sys


def test_an_idle_agent_loads_no_large_library():
    program = "import sys, caraway.agent.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "caraway.agent.agent" in loaded
    assert not {"classad2", "django", "boto3", "botocore"}.intersection(loaded)
