from argparse import SUPPRESS

from django.core.management.base import BaseCommand, CommandParser


class PlainCommand(BaseCommand):
    """A command that starts quickly and whose help shows only its own options."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath"),
        *("--traceback", "--no-color", "--force-color"),
    }


class PartCommand(PlainCommand):
    """One of the processes that `up` starts."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--under-up", action="store_true", help=SUPPRESS)
