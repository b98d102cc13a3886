"""The Hello that stand-ins for agents start from, in benchmarks and tests."""

from caraway import __version__, protocol


def first_hello(hardware: protocol.Hardware, accounts: protocol.Accounts) -> protocol.Hello:
    """What a real agent with a new folder says. Hello has no defaults, so no field can be left out here."""
    return protocol.Hello(
        protocol=protocol.VERSION,
        version=__version__,
        instance="one",
        hardware=hardware,
        accounts=accounts,
        runs=[],
        log_cursor=(0, 0),
        just_started=True,
        pool="",
        newest_run=0,
        results=[],
        sending=[],
    )
