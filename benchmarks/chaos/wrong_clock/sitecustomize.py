"""Loaded from PYTHONPATH, this puts the time of day off by the seconds written in $CLOCK_ERROR_FILE."""

import os
import time

_true_time = time.time
_file = os.open(os.environ["CLOCK_ERROR_FILE"], os.O_RDONLY)

time.time = lambda: _true_time() + float(os.pread(_file, 32, 0) or 0)
time.time_ns = lambda: int(time.time() * 1e9)
