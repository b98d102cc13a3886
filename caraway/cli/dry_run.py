"""`condor_submit -dry-run`: the job ads that a description would give, made here and sent nowhere."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from caraway.agent.accounts import own_name
from caraway.cli.ad_text import as_long
from caraway.cli.output import escape_controls, print_stderr, print_stdout
from caraway.client.rest import connect
from caraway.client.transport import PoolUnreachable
from caraway.errors import BadInput, NotAllowed, NotFound
from caraway.language.old_strings import to_old
from caraway.language.submit import Context, Description, Expansion, expand
from caraway.language.submit.commands.table import KNOBS


def dry_run(description: Description, path: str, options: str, spool: bool) -> tuple[int, list[str]]:
    """Write the ads to the path, or to standard output for `-`. Return the cluster's id and the warnings."""
    chosen = dict(option.partition("=")[::2] for option in options.split(",") if option)
    cluster = chosen.pop("cluster", "1")
    if chosen.keys() - {"full"} or not (cluster.isascii() and cluster.isdigit() and len(cluster) < 10):
        raise BadInput("-dry-run takes the options full and cluster=NUMBER, as in -dry-run:full,cluster=5.")
    expansion = expand(description, _context(int(cluster), spool))
    texts = _whole_ads(expansion) if "full" in chosen else _differences(expansion)
    if path == "-":
        print_stdout()
        sys.stdout.writelines(escape_controls(f"{text}.\n") for text in texts)
    else:
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(f"{text}\n" for text in texts)
    return int(cluster), expansion.warnings


def _context(cluster: int, spool: bool) -> Context:
    """The pool's own context for a submission. If the pool cannot be asked, a local one, with a warning."""
    context = Context(cluster, own_name(), int(time.time()), spool=spool)
    try:
        client = connect()
        knobs = {}
        pool = client.pool
        for name in KNOBS:
            with suppress(NotFound):
                knobs[name] = str(client.get(f"/config/{name}")["value"])
    except (PoolUnreachable, NotAllowed) as error:
        print_stderr(f"WARNING: These ads lack the pool's own defaults. {error}")
        return context
    domain = None if spool else pool["file_system_domain"]
    return context._replace(
        owner=pool["user"], uid_domain=pool["uid_domain"], file_system_domain=domain, knobs=knobs
    )


def _differences(expansion: Expansion) -> Iterator[str]:
    """The first job's whole ad, and then the attributes that differ for each other job."""
    for proc, own in enumerate(expansion.jobs):
        shared = {} if proc else expansion.cluster_ad
        ad = {**shared, "ProcId": str(proc), **own}
        yield "".join(f"{name}={to_old(text)}\n" for name, text in ad.items())


def _whole_ads(expansion: Expansion) -> Iterator[str]:
    shared = expansion.cluster_ad
    return as_long({**shared, "ProcId": str(proc), **own} for proc, own in enumerate(expansion.jobs))
