#!/usr/bin/env python
"""Django's usual entry point. `caraway NAME` does the same from anywhere."""

import sys

from console.management import run

if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
