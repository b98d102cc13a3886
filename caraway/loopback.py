"""Whether a host is this machine. Every command loads this, so it does without ipaddress and socket."""

from _socket import AF_INET, AF_INET6, inet_pton

_IPV6_LOOPBACK = bytes(15) + b"\x01"
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


def is_loopback(host: str) -> bool:
    """Whether a host, given without port or brackets, is a loopback address or `localhost`.

    No other name counts, since DNS could point it anywhere.
    """
    try:
        packed = inet_pton(AF_INET6 if ":" in host else AF_INET, host)
    except (OSError, ValueError):
        return host.lower() == "localhost"
    return packed == _IPV6_LOOPBACK or (packed[-4] == 127 and packed[:-4] in (b"", _IPV4_IN_IPV6))
