"""The `caraway link-user` command."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from caraway.errors import CarawayError
from scheduler.operations import users


class Command(BaseCommand):
    help = "Let whoever the sign-in proxy calls PROXY_NAME use the account NAME."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("proxy_name", help="exactly as the proxy sends it; '' ends the link")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            user = users.link(options["name"], options["proxy_name"])
        except CarawayError as error:
            raise CommandError(error) from None
        self.stdout.write(f"The proxy signs in {user.proxy_name or 'nobody'} as {user}.")
