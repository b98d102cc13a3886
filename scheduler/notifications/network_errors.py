"""Why a connection to a mail server or a webhook failed, in words for whoever must fix it."""

from __future__ import annotations

import socket
import ssl


def describe(error: OSError) -> str:
    """A sentence whose subject, "it", is the other end."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"Its certificate is not trusted: {error.verify_message.removesuffix('.')}."
    if isinstance(error, ssl.SSLError):
        return f"No TLS connection could be made to it ({error.reason}). Check its scheme and port."
    if isinstance(error, socket.gaierror):
        return "Its name is not known to this server's DNS."
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    cause = str(error.strerror or error).removesuffix(".")
    return f"The connection to it failed: {cause:.200}."
