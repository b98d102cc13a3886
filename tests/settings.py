"""For tests that run in this process. Those that start a pool give it a home of its own."""

import atexit
import os
import shutil
import tempfile
from unittest import mock

_home = tempfile.mkdtemp(prefix="caraway-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)

with mock.patch.dict(os.environ, CARAWAY_HOME=_home):
    from console.settings import *  # noqa: F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
