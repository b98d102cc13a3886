"""`python -m tests.support.blank_home KIND` gives CARAWAY_HOME an empty database with all its tables.

Migrating is most of a first start, so the tests' pools start from a copy of such a home.
"""

import sys
from contextlib import ExitStack

from console.common.home import Home
from console.management import run
from tests.support.postgresql import start_without_fsync

if __name__ == "__main__":
    with ExitStack() as closing:
        if sys.argv[1] == "caraway-full":
            start_without_fsync(Home.from_environment(), closing)
        sys.exit(run(["migrate", "--verbosity=0"]))
