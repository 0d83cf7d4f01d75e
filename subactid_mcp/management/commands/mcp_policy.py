import getpass
from argparse import BooleanOptionalAction
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from subactid_mcp.inventory import inventory
from subactid_mcp.management.tables import format_table
from subactid_mcp.policy import changes
from subactid_mcp.policy.models import ToolPolicy
from subactid_mcp.registry import registry


def operator() -> str:
    try:
        return f"command:{getpass.getuser()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return "command"


class Command(BaseCommand):
    help = "Manages the allowlist of MCP tools."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        allow = actions.add_parser("allow", help="Allow a tool. Options left out keep their value.")
        deny = actions.add_parser("deny", help="Switch a tool off, keeping its options.")
        actions.add_parser("list", help="Show every registered tool and every policy.")
        for action in (allow, deny):
            action.add_argument("name", metavar="TOOL")
            action.add_argument("--kind", choices=ToolPolicy.Kind.values, default="tool")
        allow.add_argument(
            "--scope",
            nargs="+",
            action="extend",
            help="The scopes that a token needs, all of them. They replace the earlier ones.",
        )
        allow.add_argument(
            "--high-risk", action=BooleanOptionalAction, help="Ask the control plane on each call."
        )

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        try:
            getattr(self, f"_{action}")(**options)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None

    def _allow(
        self, name: str, kind: str, scope: list[str] | None, high_risk: bool | None, **_: Any
    ) -> None:
        policy = changes.allow(name, scope or (), kind=kind, high_risk=high_risk, by=operator())
        scopes = " ".join(scope.name for scope in policy.scopes.all())
        self.stdout.write(f"Allowed {name} for {scopes}{', high-risk' * policy.high_risk}.")
        if registry.get(kind, name) is None:
            self.stderr.write(f"No {kind} named {name} is registered yet. Check the spelling.")

    def _deny(self, name: str, kind: str, **_: Any) -> None:
        # A typo must not look like a tool that was stopped.
        if not changes.switch([(kind, name)], False, by=operator()) and not registry.get(
            kind, name
        ):
            raise CommandError(f"There is no {kind} or policy named {name}.")
        self.stdout.write(f"{name} is refused.")

    def _list(self, **_: Any) -> None:
        rows = [
            (
                item.name,
                item.kind,
                str(item.state.label),
                " ".join(item.scopes),
                ", ".join(item.controls),
            )
            for item in inventory()
        ]
        self.stdout.write(format_table(("NAME", "KIND", "STATE", "SCOPES", "CONTROLS"), rows))
