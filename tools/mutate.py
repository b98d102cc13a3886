"""Applies each mutation to a copy of the tree and runs its tests. Fails unless they catch every one.

Run `make mutate`, or `make mutate FLAGS="NAME..."` for some of them.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.mutations import MUTATIONS, Mutation

ROOT = Path(__file__).parent.parent
_FAILED_TEST = re.compile(r"^(?:FAILED|ERROR) (\S+::\w+)", re.MULTILINE)


def mutated_source(mutation: Mutation, tree: Path) -> str:
    """The file's text with the mutation in it. Raises if the mutation no longer fits the source."""
    source = (tree / mutation.path).read_text()
    if (count := source.count(mutation.old)) != 1:
        raise ValueError(f"{mutation.name}: {mutation.path} has {mutation.old!r} {count} times, not once.")
    return source.replace(mutation.old, mutation.new)


def _first_failure(tree: Path, *tests: str) -> str | None:
    # Without shrinking, which is slow and would not change the verdict
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "--hypothesis-profile=unshrunk", *tests]
    result = subprocess.run(command, cwd=tree, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return None
    if failed := _FAILED_TEST.search(result.stdout):
        return failed[1]
    sys.exit(f"The tests could not run:\n{result.stdout}{result.stderr}")


def _test_that_catches(mutation: Mutation, tree: Path) -> str | None:
    path = tree / mutation.path
    original = path.read_text()
    path.write_text(mutated_source(mutation, tree))
    test = _first_failure(tree, mutation.tests)
    path.write_text(original)
    return test


def main() -> None:
    by_name = {mutation.name: mutation for mutation in MUTATIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the mutations to try (default: all)")
    names = parser.parse_args().names or list(by_name)
    if unknown := set(names) - by_name.keys():
        parser.error(f"no such mutation: {', '.join(sorted(unknown))}")

    caught_by = {}
    with tempfile.TemporaryDirectory(prefix="caraway-mutate-") as folder:
        tree = Path(folder, "tree")
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "node_modules"))
        for name in names:
            if test := _test_that_catches(by_name[name], tree):
                caught_by[name] = test
            print(f"{name}: {test or 'SURVIVED'}", flush=True)
        if caught_by and (broken := _first_failure(tree, *set(caught_by.values()))):
            sys.exit(f"{broken} fails without any mutation, so it proves nothing.")
    if survivors := [name for name in names if name not in caught_by]:
        sys.exit(f"No test caught {', '.join(survivors)}.")


if __name__ == "__main__":
    main()
