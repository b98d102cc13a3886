"""python -m benchmarks.differential [--scale 0.1]

Gives generated descriptions to both systems' `condor_submit -dry-run`. They must refuse the same ones, and
agree on every attribute of every job but for what `expected.py` lists. It exits with 1 if they do not.
"""

from __future__ import annotations

import argparse
import io
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from benchmarks.differential import descriptions, expected
from benchmarks.measurements import exit_on_sigterm
from benchmarks.pools import Pool, running
from caraway.cli.main import main as caraway

DESCRIPTIONS = 3000
EXPORTED = {"SURVEY": "owls", "SURVEY_SITE": "north ridge"}
# One shell runs them all, since starting a process from Python would cost as much as the command does.
LOOP = """for f in *.sub; do
    condor_submit -dry-run "$f.theirs" "$f" >/dev/null 2>"$f.stderr" || rm -f "$f.theirs"
done"""

Jobs = list[dict[str, str]]


def read_jobs(path: Path) -> Jobs | None:
    """Each job's whole ad, by lower-case name. None if the description was refused."""
    if not path.exists():
        return None
    blocks = filter(None, map(str.strip, path.read_text(errors="replace").split("\n\n")))
    pairs = ([line.partition("=") for line in block.split("\n")] for block in blocks)
    ads = [{name.lower(): text for name, _, text in block} for block in pairs]
    return [{name: text for name, text in (ads[0] | ad).items() if text != "undefined"} for ad in ads]


def run_ours(file: Path) -> str:
    """Run Caraway's dry run in this process, signed in to no pool. Returns its standard error."""
    environment = EXPORTED | {"XDG_CONFIG_HOME": str(file.parent)}
    stderr = io.StringIO()
    with (
        patch.dict(os.environ, environment, clear=True),
        patch("caraway.cli.dry_run.own_name", return_value="condorpeer"),  # who submits to HTCondor
        chdir(file.parent),
        redirect_stdout(io.StringIO()),
        redirect_stderr(stderr),
    ):
        if caraway(["condor_submit", "-dry-run", f"{file.name}.ours", file.name]):
            Path(f"{file}.ours").unlink(missing_ok=True)
    return stderr.getvalue()


def differences(file: Path) -> Iterator[tuple[str, str]]:
    """The kind of each difference, and its details."""
    error = run_ours(file).rpartition("ERROR")[2].strip()
    ours, theirs = read_jobs(Path(f"{file}.ours")), read_jobs(Path(f"{file}.theirs"))
    if ours is None and theirs is not None:
        yield "only Caraway refuses", error
    elif ours is not None and theirs is None:
        yield "only HTCondor refuses", " ".join(Path(f"{file}.stderr").read_text().split())
    elif ours is not None and theirs is not None:
        if len(ours) != len(theirs):
            yield "the number of jobs", f"ours {len(ours)}, theirs {len(theirs)}"
        for own, ad in zip(ours, theirs, strict=False):
            other = expected.as_ours(ad, theirs[0])
            for name in sorted((own.keys() | other.keys()) - expected.INCOMPARABLE):
                if own.get(name) != other.get(name):
                    yield name, f"ours {own.get(name)}, theirs {other.get(name)}"


def compare(pool: Pool, seeds: range, examples: int) -> int:
    folder = pool.scratch()
    descriptions.populate(folder)
    for seed in seeds:
        (folder / f"{seed}.sub").write_text(descriptions.description(seed))
    exported = [f"{name}={value}" for name, value in EXPORTED.items()]
    pool.run("env", *exported, "sh", "-c", LOOP, cwd=folder, timeout=3600)
    found: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for seed in seeds:
        for kind, details in differences(folder / f"{seed}.sub"):
            found[kind].setdefault(seed, details)
    for kind, cases in sorted(found.items()):
        print(f"{kind}: {len(cases)}")
        first_seeds = {details: seed for seed, details in reversed(cases.items())}
        for details, seed in list(first_seeds.items())[:examples]:
            print(f"    seed {seed}: {details}")
    differing = len({seed for cases in found.values() for seed in cases})
    accepted = len(list(folder.glob("*.theirs")))
    print(f"{len(seeds)} descriptions, of which HTCondor accepts {accepted}; {differing} differ")
    return differing


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--scale", type=float, default=1, help=f"a multiple of {DESCRIPTIONS} descriptions")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--examples", type=int, default=3, help="how many to show of each kind of difference")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print this seed's description")
    options = parser.parse_args()
    exit_on_sigterm()
    if options.show is not None:
        print(descriptions.description(options.show))
        return 0
    seeds = range(options.first, options.first + round(DESCRIPTIONS * options.scale))
    with running("htcondor-default", expected.HTCONDOR_CONFIG) as pool:
        return int(compare(pool, seeds, options.examples) > 0)


if __name__ == "__main__":
    raise SystemExit(main())
