"""The entry point of the `caraway` script, and of each process that it starts.

Python searches PYTHONPATH first, where a user may have a `caraway.py`, `scheduler.py` or `queue.py` of their
own. So this module has a name that nobody else uses, and imports nothing until it has reordered sys.path.
"""

import os
import sys


def main() -> int:
    search_pythonpath_last()
    from caraway.cli.main import main as run

    return run()


def search_pythonpath_last() -> None:
    """Move PYTHONPATH's folders to the end of sys.path, except Caraway's own and the installation's.

    They stay on the path, since an environment module may supply Caraway's libraries through them. The
    variable is not changed, since jobs may copy the environment.
    """
    if sys.flags.ignore_environment or not (variable := os.environ.get("PYTHONPATH")):
        return
    given = {os.path.abspath(folder) for folder in variable.split(os.pathsep)}
    given.discard(os.path.dirname(os.path.abspath(__file__)))
    installed = os.path.join(sys.prefix, "lib", "")
    last = {folder for folder in given if not folder.startswith(installed)}
    sys.path.sort(key=lambda folder: folder in last)


if __name__ == "__main__":
    sys.exit(main())
