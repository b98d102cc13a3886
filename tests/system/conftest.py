import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def reachable_folder():
    """Unlike tmp_path, it is open to jobs and servers that have accounts, or a /tmp, of their own."""
    with tempfile.TemporaryDirectory(prefix="site-", dir="/var/tmp") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)
