"""The sockets into a job, as a script would use them."""

import json
import time
from contextlib import contextmanager, suppress

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from benchmarks.listening_job import ECHO

LONGEST_WAIT = 60


@contextmanager
def job_socket(url, job, request, kind="port", **headers):
    """A socket on which the request has been sent."""
    address = f"ws{url[4:]}/api/v1/jobs/{job}/{kind}"
    options = {"proxy": None, "open_timeout": LONGEST_WAIT, "close_timeout": 0.1, "max_queue": 1}
    with connect(address, additional_headers=headers, **options) as socket:
        with suppress(ConnectionClosed):  # a refusal may be waiting to be read
            socket.send(request if isinstance(request, str | bytes) else json.dumps(request))
        yield socket


@contextmanager
def echoing(url, job, request=None, **headers):
    """A socket to a ListeningJob, which has echoed once."""
    with job_socket(url, job.id, request or {"port": job.port}, **headers) as socket:
        assert json.loads(socket.recv(LONGEST_WAIT)) == {"open": True}
        socket.send(ECHO)
        assert echoes(socket)
        yield socket


def echoes(socket):
    socket.send(b"!")
    return socket.recv(LONGEST_WAIT) == b"!"


def ending_of(socket):
    """Read to the end, and return the close code and the error, if one was given."""
    deadline = time.monotonic() + LONGEST_WAIT
    error = ""
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            message = socket.recv(deadline - time.monotonic())
            if isinstance(message, str):
                error = json.loads(message).get("error", "")
    return closed.value.rcvd.code if closed.value.rcvd else 1006, error
