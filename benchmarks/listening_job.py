"""A job that listens on a TCP port and on ./s.sock. A connection's first byte says what it wants."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measurements import IN_PLACE
from benchmarks.pools import CarawayPool, until

ECHO = b"e"
COUNT = b"c"  # answered at the end of the input, with its length
FLOOD = b"f"  # followed by a line with the MiB to send. The file `sent` counts them

_PROGRAM = """
import os, socket, threading, time
work = os.getcwd()

def serve(connection):
    with connection:
        wish = connection.recv(1)
        if wish == b"f":
            for count in range(int(connection.makefile("rb").readline())):
                connection.sendall(bytes(1 << 20))
                with open(work + "/sent", "ab") as sent:
                    sent.write(b".")
            return
        length = 0
        while data := connection.recv(1 << 18):
            length += len(data)
            if wish == b"e":
                connection.sendall(data)
        if wish == b"c":
            connection.sendall(b"%d" % length)

def listen(server):
    while True:
        threading.Thread(target=serve, args=[server.accept()[0]], daemon=True).start()

os.chdir(os.environ["_CONDOR_SCRATCH_DIR"])
os.symlink(work + "/outside.sock", "link.sock")
servers = [socket.create_server(("127.0.0.1", 0), backlog=512)]
servers.append(socket.create_server("s.sock", family=socket.AF_UNIX))
for server in servers:
    threading.Thread(target=listen, args=[server], daemon=True).start()
with open(work + "/port", "w") as file:
    print(servers[0].getsockname()[1], file=file)
time.sleep(600)
"""


@dataclass(frozen=True)
class ListeningJob:
    id: str
    port: int
    work: Path


def start(pool: CarawayPool, extra: str = "") -> ListeningJob:
    work = pool.scratch()
    (work / "listen.py").write_text(_PROGRAM)
    text = (
        f"executable = {Path(sys.executable).resolve()}\narguments = -S listen.py\n{IN_PLACE}{extra}\nqueue"
    )
    cluster = pool.submit(text, work)
    port = until(lambda: (work / "port").exists() and (work / "port").read_text(), 60, 0.05)
    return ListeningJob(f"{cluster}.0", int(port), work)
