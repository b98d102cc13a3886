"""For tests that run in this process. Those that start a pool give it a home of its own.

With TEST_ON_POSTGRESQL set, they run on private PostgreSQL and Redis servers.
"""

import atexit
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from console.common.home import Home
from tests.support.postgresql import start_without_fsync

_closing = ExitStack()
atexit.register(_closing.close)
_home = _closing.enter_context(tempfile.TemporaryDirectory(prefix="caraway-test-"))

with mock.patch.dict(os.environ, CARAWAY_HOME=_home, DATABASE_URL="", REDIS_URL=""):
    if os.environ.get("TEST_ON_POSTGRESQL"):
        del os.environ["DATABASE_URL"], os.environ["REDIS_URL"]
        start_without_fsync(Home(Path(_home)), _closing)
    from console.settings import *  # noqa: F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test's client would begin by listing every static file
