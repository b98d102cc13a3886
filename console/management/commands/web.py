"""The `caraway web` command."""

import socket
from argparse import ArgumentParser
from typing import Any

from console.launch import services
from console.management.service import ServiceCommand


class Command(ServiceCommand):
    help = "Serve pages, REST and sockets."
    records_progress = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="the port to listen on (%(default)s)")
        parser.add_argument("--fd", type=int, help="a listening socket to use in their place")
        parser.add_argument("--apps-fd", type=int, help="a second listening socket, for apps alone")

    def serve(self, options: dict[str, Any]) -> None:
        inherited = options["fd"] is not None
        listener = (
            socket.socket(fileno=options["fd"])
            if inherited
            else services.listen(options["host"], options["port"])
        )
        for_apps = None if options["apps_fd"] is None else socket.socket(fileno=options["apps_fd"])
        server = services.web_server(for_apps)
        services.settle_memory()
        server.run([listener, for_apps] if for_apps else [listener])
