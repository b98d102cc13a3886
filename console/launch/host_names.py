"""The names and addresses by which people reach this machine, for the check of a request's Host header."""

from __future__ import annotations

import os
import socket
from concurrent.futures import ThreadPoolExecutor, wait

import psutil

EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
"""The wildcard addresses, each with the loopback address of its family."""
LOOKUP_SECONDS = 3


def allow_hosts(listening_on: str) -> None:
    """Add to CARAWAY_ALLOWED_HOSTS, before Django or a child process reads it."""
    addresses = [listening_on, *own_addresses()] if listening_on in EVERYWHERE else [listening_on]
    hosts = [os.environ.get("CARAWAY_ALLOWED_HOSTS"), *_host_names(addresses)]
    os.environ["CARAWAY_ALLOWED_HOSTS"] = ",".join(filter(None, hosts))


def own_addresses() -> list[str]:
    return [
        entry.address.partition("%")[0]  # a link-local address is followed by its interface
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    ]


def _host_names(addresses: list[str]) -> list[str]:
    """These addresses, what DNS calls them, and this machine's own name, with and without a domain."""
    own = socket.gethostname()
    names = [own, *_reverse_lookups([own, *addresses])]
    short = [name.partition(".")[0] for name in names]
    literals = [f"[{address}]" if ":" in address else address for address in addresses]
    return list(dict.fromkeys([*literals, *names, *short, f"{short[0]}.local"]))


def _reverse_lookups(hosts: list[str]) -> list[str]:
    """The names that DNS gives for these hosts, leaving out any that it does not answer for in time."""
    threads = ThreadPoolExecutor(len(hosts))
    lookups = [threads.submit(socket.gethostbyaddr, host) for host in hosts]
    threads.shutdown(wait=False)
    wait(lookups, LOOKUP_SECONDS)
    answers = [lookup.result() for lookup in lookups if lookup.done() and not lookup.exception()]
    return [name for canonical, aliases, _ in answers for name in (canonical, *aliases)]
