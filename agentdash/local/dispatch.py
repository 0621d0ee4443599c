"""Run a management command with the servers that it needs, and end failures in one sentence."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import get_commands, load_command_class
from django.db import OperationalError, ProgrammingError
from psycopg.errors import UndefinedColumn, UndefinedTable

from agentdash.local import services
from agentdash.refusals import Refusal

# These open what they need by themselves, or need nothing.
SELF_SUFFICIENT = {
    "up",
    "migrate",
    "web",
    "worker",
    "init",
    "check",
    "makemessages",
    "compilemessages",
}


def exists(name: str) -> bool:
    django.setup()
    return name in get_commands()


def run(name: str, arguments: list[str]) -> None:
    command = load_command_class(get_commands()[name], name)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with services.in_use() if _needs_servers(name, arguments) else nullcontext():
        command.run_from_argv(["agentdash", name, *arguments])


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (Refusal, ImproperlyConfigured) as error:
        sys.exit(str(error))
    except OperationalError as error:
        sys.exit(str(services.unreachable(error)))
    except ProgrammingError as error:
        if isinstance(error.__cause__, UndefinedTable | UndefinedColumn):
            sys.exit(services.NOT_MIGRATED)
        raise


def _needs_servers(name: str, arguments: list[str]) -> bool:
    if name in SELF_SUFFICIENT or not arguments or {"-h", "--help"} & set(arguments):
        return name not in SELF_SUFFICIENT and not arguments
    return True
