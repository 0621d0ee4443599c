from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from agentdash.accounts import actions, credentials
from agentdash.accounts.management.lookup import find_account
from agentdash.accounts.models import Role, User

SUMMARIES = {
    "add": "Add an account and print a one-time link to set its password",
    "link": "Print a new one-time link to set the password",
    "change": "Replace an account's roles, groups or address",
    "deactivate": "End an account's sign-ins and tokens, and keep it out",
    "activate": "Let a deactivated account back in",
    "clear-factors": "Remove the second factors of someone who lost them",
}


class Command(BaseCommand):
    help = "Manage accounts."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        commands = parser.add_subparsers(dest="action", required=True)
        for action, summary in SUMMARIES.items():
            command = commands.add_parser(action, help=summary, description=summary)
            command.add_argument("name", metavar="NAME")
            if action in ("add", "change"):
                command.add_argument(
                    "--role",
                    dest="roles",
                    action="append",
                    type=str.lower,
                    choices=Role.values,
                    required=action == "add",
                    help="repeat it for several",
                )
                command.add_argument(
                    "--group",
                    dest="groups",
                    action="append",
                    metavar="GROUP",
                    help="repeat it for several",
                )
                command.add_argument("--email", help="where notifications go")
        commands.add_parser("list", help="List every account")

    def handle(self, action: str, name: str = "", **options: Any) -> None:
        given = {
            key: options[key]
            for key in ("roles", "groups", "email")
            if options.get(key) is not None
        }
        if "groups" in given:
            given["groups"] = [group for value in given["groups"] for group in value.split(",")]
        match action:
            case "add":
                self.print_link(actions.create_account(name, actor=None, **given))
            case "link":
                self.print_link(find_account(name))
            case "change":
                self.print_row(actions.change_account(find_account(name).pk, actor=None, **given))
            case "activate" | "deactivate":
                user, active = find_account(name), action == "activate"
                self.print_row(actions.change_account(user.pk, actor=None, is_active=active))
            case "clear-factors":
                credentials.clear_second_factors(find_account(name).pk, actor=None)
            case "list":
                for user in User.objects.order_by("username"):
                    self.print_row(user)

    def print_link(self, user: User) -> None:
        link = credentials.issue_link(user.pk, actor=None)
        days = credentials.LINK_DAYS
        self.stderr.write(f"{user.username} can set a password once, within {days} days, at:", str)
        self.stdout.write(link)

    def print_row(self, user: User) -> None:
        state = "active" if user.is_usable else "inactive"
        columns = [user.username, state, ",".join(user.roles), ",".join(user.groups), user.email]
        self.stdout.write("\t".join(columns))
