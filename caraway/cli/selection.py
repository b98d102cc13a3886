"""Which pool and which jobs a command line means."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from caraway.cli.flags import Arguments, Flag
from caraway.client.rest import Client, access_point, connect
from caraway.errors import BadInput, NotFound

Selection = dict[str, object]
"""The API's choice of jobs: the union of `ids` and `owners`, narrowed by every other key."""

CONSTRAINT = Flag("c|onstraint EXPR", "Only those for which the expression is true")
USER_LOG = Flag("userl|og LOG", "Only the clusters that this user log tells of")
POOL = Flag("po|ol HOST", "Go on only if this is the host of the pool that you are signed in to")
POOL_FLAGS = (Flag("n|ame NAME", "Go on only if this is the name of the pool's queue"), POOL)


def _is_pool_host(client: Client, host: str) -> bool:
    hosts = [client.pool["name"], client.address.host, access_point()]
    if client.address.is_local:
        hosts.append("localhost")
    return host.lower() in map(str.lower, hosts)


def pool_for(arguments: Arguments) -> Client:
    """Connect to the signed-in pool, after checking that -pool, if given, names it."""
    client = connect()
    for pool in arguments.values("pool"):
        host, _, port = pool.rpartition(":")
        if not _is_pool_host(client, host.strip("[]") if port.isdigit() else pool):
            raise NotFound(f"-pool {pool} is not the pool that you are signed in to, {client.address.url}.")
    return client


def client_for(arguments: Arguments) -> Client:
    """Like `pool_for`, and check -name too: a command aimed at another queue must not act on this one."""
    client = pool_for(arguments)
    if (name := arguments.value("name")) is not None:
        own = client.pool["name"]
        if not _is_pool_host(client, name.rpartition("@")[2]):
            raise NotFound(f"Can't find address of schedd {name}. This pool has one queue, named {own}.")
    return client


def is_job_id(word: str) -> bool:
    """Whether the word is a cluster id such as 5, or a job id such as 5.0."""
    cluster, _, proc = word.partition(".")
    return word.isascii() and cluster.isdigit() and (proc.isdigit() or not proc)


def one_job(word: str) -> str:
    """The job that an id names. A cluster's id stands for its first job."""
    cluster, _, proc = word.partition(".")
    return f"{cluster}.{proc or 0}"


def select(words: Iterable[str], constraints: Iterable[str] = ()) -> Selection:
    """The selection for these job ids, cluster ids and owners' names, narrowed by the constraints."""
    ids = []
    owners = []
    for word in words:
        if is_job_id(word):
            ids.append(word.removesuffix("."))
        elif word and word.strip("0123456789.-+ "):
            owners.append(word)
        else:
            raise BadInput(f"{word!r} is not a job id, a cluster id or a user's name.")
    selection: Selection = {"ids": ids, "owners": owners, "constraint": all_of(constraints)}
    return {name: value for name, value in selection.items() if value}


def select_to_change(words: Sequence[str], constraints: Iterable[str] = ()) -> Selection:
    """Like `select`, but refuse `5.`, so that `$CLUSTER.$PROC` with PROC unset is not the whole cluster."""
    for word in words:
        if is_job_id(word) and word.endswith("."):
            raise BadInput(f"{word!r} lacks its job's number. For the whole cluster, leave out the dot.")
    return select(words, constraints)


def check_all(arguments: Arguments) -> None:
    """Refuse -all with ids or names, or after a constraint, as HTCondor does."""
    flags = [use.name for use in arguments.uses if use.name in ("all", "constraint")]
    if "all" in flags and (arguments.words or flags[0] != "all"):
        raise BadInput("-all cannot be used with ids or names, or after a constraint.")


def all_of(constraints: Iterable[str]) -> str:
    """One constraint that requires all of these, or "" if there are none."""
    terms = list(constraints)
    if not all(term.strip() for term in terms):  # an unset shell variable must not come to mean every job
        raise BadInput("The constraint is empty.")
    if len(terms) == 1:
        return terms[0]
    for term in terms:
        if ")" in term:
            _check_brackets(term)
    return " && ".join(f"({term})" for term in terms)


def _check_brackets(term: str) -> None:
    """A term such as `a) || (b` would parse once it is joined to the others, and escape them."""
    from caraway.language.expression_guards.limits import tokens

    depth = 0
    for token in tokens(term):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth < 0:
            raise BadInput(f"The constraint {term[:80]!r} closes a bracket that it has not opened.")


def limit_of(arguments: Arguments) -> int | None:
    limit = arguments.integer("limit")
    return None if limit is None or limit < 0 else limit


def logged_clusters(arguments: Arguments) -> list[str]:
    """The constraints that -userlog stands for."""
    if (path := arguments.value("userlog")) is None:
        return []
    from caraway.cli.dag_jobs import is_among
    from caraway.cli.user_log import clusters_in

    return [is_among("ClusterId", clusters_in(path))]
