"""The `caraway invite` command."""

from argparse import ArgumentParser
from typing import Any, get_args

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from caraway.errors import CarawayError
from console.accounts.password_links import password_link
from scheduler.accounts import unix_accounts
from scheduler.operations import users


class Command(BaseCommand):
    help = "Add a user, and print a link with which they choose a password."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", choices=get_args(users.Role), default="user")
        parser.add_argument(
            "--unix-account",
            default="",
            help="what their jobs run as, which they need to use their own files",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            user = users.enrol(options["name"], options["role"], unix_account=options["unix_account"])
        except CarawayError as error:
            raise CommandError(error) from None
        address = settings.PUBLIC_URL or settings.HOME.url()
        link = address.rstrip("/") + password_link(user)
        self.stdout.write(unix_accounts.outlook(user))
        # The link comes last, because scripts take the last word of the output
        self.stdout.write(f"Send {user} this link, which works once, within three days:\n  {link}")
