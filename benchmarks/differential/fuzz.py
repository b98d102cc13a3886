"""python -m benchmarks.differential.fuzz [--scale 0.1]

Damages generated descriptions at random. Each must give valid job ads or a refusal, and never a traceback.
"""

from __future__ import annotations

import argparse
import json
import tempfile
import traceback
from itertools import islice
from pathlib import Path
from random import Random

from benchmarks.differential.descriptions import description, populate
from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.submit import Context, Description, LocalSide, check_local_files, expand, parse

DESCRIPTIONS = 30_000
PIECES = [
    *"$()\"'\\=+-,:[]{}@#% \t\n\0\xa0é²٣\u2028\ud800",
    *("$(", "$$(", "$INT(", "$REAL(", "$Fq(", "9" * 30, "9" * 5000, "1e999", "queue ", " table ", "MY."),
]


def damaged(seed: int) -> str:
    """No piece holds a bar, so no damage makes a description run a command."""
    random = Random(seed)
    text = description(seed).replace("|", "")
    for _ in range(random.randint(1, 4)):
        at, source = random.randrange(len(text)), random.randrange(len(text))
        piece = random.choice([random.choice(PIECES), text[source : source + random.randint(1, 20)], ""])
        text = text[:at] + piece + text[at + random.choice([0, 0, 1, 5]) :]
    return text


def is_accepted(text: str, folder: Path) -> bool:
    """Takes the text all the way that condor_submit and the server do."""
    try:
        parsed = parse(text, local=LocalSide(str(folder), {"SURVEY": "owls"}))
        check_local_files(parsed)
        sent = Description.from_json(json.loads(json.dumps(parsed.to_json())))
        expansion = expand(sent, Context(7, "ada", 1_800_000_000))
        *_, last = islice(expansion.jobs, 3)
    except BadInput:
        return False
    classads.check_ad(expansion.cluster_ad | last)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--scale", type=float, default=1, help=f"a multiple of {DESCRIPTIONS} descriptions")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + round(DESCRIPTIONS * options.scale))
    accepted = crashed = 0
    with tempfile.TemporaryDirectory() as folder:
        populate(Path(folder))
        for seed in seeds:
            try:
                accepted += is_accepted(damaged(seed), Path(folder))
            except Exception:
                crashed += 1
                print(f"seed {seed}: {traceback.format_exc(limit=-2)}")
    print(f"{len(seeds)} damaged descriptions: {accepted} accepted, {crashed} crashed, the rest refused")
    return int(crashed > 0)


if __name__ == "__main__":
    raise SystemExit(main())
