"""A home whose database has all its tables and no rows.

Migrating is most of a first start, so the tests' pools and databases begin as copies of such a home.
`python -m tests.support.blank_home KIND` makes one of CARAWAY_HOME.
"""

import fcntl
import hashlib
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack

from benchmarks.pools.pool import clean_environment
from console.common.home import Home
from console.management import run
from tests.support.paths import ROOT
from tests.support.postgresql import start_without_fsync

KEPT_IN = ROOT / ".pytest_cache/blank-homes"


def blank_home(kind):
    """The home for a kind of pool. It is made again when a migration or a library changes."""
    sources = [ROOT / "requirements.txt", *sorted(ROOT.glob("scheduler/migrations/*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = KEPT_IN / f"{kind}-{sqlite3.sqlite_version}"
    home = folder / digest
    KEPT_IN.mkdir(parents=True, exist_ok=True)
    with (KEPT_IN / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not home.exists():
            shutil.rmtree(folder, ignore_errors=True)
            draft = folder / "draft"
            draft.mkdir(parents=True)
            draft.chmod(0o755)
            environment = clean_environment() | {"CARAWAY_HOME": str(draft)}
            subprocess.run([sys.executable, "-m", __name__, kind], env=environment, cwd=ROOT, check=True)
            draft.rename(home)
    return home


if __name__ == "__main__":
    with ExitStack() as closing:
        if sys.argv[1] == "caraway-full":
            start_without_fsync(Home.from_environment(), closing)
        sys.exit(run(["migrate", "--verbosity=0"]))
