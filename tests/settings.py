"""For tests that run in this process. Those that start a pool give it a home of its own.

With TEST_ON_POSTGRESQL set, they run on private PostgreSQL and Redis servers.
"""

import atexit
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from console.common.home import Home
from console.launch.servers import start_servers
from tests.support.blank_home import blank_home

_closing = ExitStack()
atexit.register(_closing.close)
_home = _closing.enter_context(tempfile.TemporaryDirectory(prefix="caraway-test-"))

with mock.patch.dict(os.environ, CARAWAY_HOME=_home, DATABASE_URL="", REDIS_URL=""):
    if os.environ.get("TEST_ON_POSTGRESQL"):
        del os.environ["DATABASE_URL"], os.environ["REDIS_URL"]
        subprocess.run(["cp", "--archive", f"{blank_home('caraway-full')}/.", _home], check=True)
        start_servers(Home(Path(_home)), _closing)
    from console.settings import *  # noqa: F403

if not EMBEDDED:  # noqa: F405
    DATABASES["default"]["TEST"] = {"TEMPLATE": "postgres"}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or each test's client would begin by listing every static file
