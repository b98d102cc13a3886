"""Which pool and which jobs a command line means."""

from __future__ import annotations

from collections.abc import Iterable

from console.cli.client import Client, access_point, connect
from console.cli.flags import Arguments, Flag
from scheduler.errors import BadInput, NotFound

Selection = dict[str, object]
"""As the API takes it: ids and owners add up, and mine, states, constraint and scope narrow."""

CONSTRAINT = Flag("c|onstraint EXPR", "Only those for which the expression is true")
USER_LOG = Flag("userl|og LOG", "Only the clusters that this user log tells of")
POOL = Flag("po|ol HOST", "Accepted; the pool is the one that you are signed in to")
WHERE = (Flag("n|ame NAME", "Go on only if this is the name of the pool's queue"), POOL)


def client_for(arguments: Arguments) -> Client:
    """A command aimed at another queue by -name must not act on this one."""
    client = connect()
    if name := arguments.value("name"):
        own = client.pool["name"]
        if name.rpartition("@")[2].lower() not in map(str.lower, (own, client.address.host, access_point())):
            raise NotFound(f"Can't find address of schedd {name}. This pool has one queue, named {own}.")
    return client


def is_job_id(word: str) -> bool:
    """A cluster, or one job of it."""
    cluster, _, proc = word.partition(".")
    return word.isascii() and cluster.isdigit() and (proc.isdigit() or not proc)


def select(words: Iterable[str], constraints: Iterable[str] = ()) -> Selection:
    """Words are job ids, cluster ids and owners' names."""
    ids, owners = [], []
    for word in words:
        if is_job_id(word):
            ids.append(word.removesuffix("."))
        elif word and word.strip("0123456789.-+ "):
            owners.append(word)
        else:
            raise BadInput(f"{word!r} is not a job id, a cluster id or a user's name.")
    return {"ids": ids, "owners": owners, "constraint": all_of(constraints)}


def all_of(constraints: Iterable[str]) -> str:
    terms = list(constraints)
    if not all(term.strip() for term in terms):  # an unset shell variable must not come to mean every job
        raise BadInput("The constraint is empty.")
    return terms[0] if len(terms) == 1 else " && ".join(f"({term})" for term in terms)


def limit_of(arguments: Arguments) -> int | None:
    limit = arguments.integer("limit")
    return None if limit is None or limit < 0 else limit


def logged_clusters(arguments: Arguments) -> list[str]:
    """The constraints that -userlog stands for."""
    if not (path := arguments.value("userlog")):
        return []
    from console.cli.user_log import clusters_in
    from console.cli.workflows import is_among

    return [is_among("ClusterId", clusters_in(path))]
