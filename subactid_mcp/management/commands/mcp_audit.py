from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from subactid_mcp.audit.export import FORMATS
from subactid_mcp.audit.forms import SearchForm

_FILTERS = {
    "--since": "since",
    "--until": "until",
    "--decision": "decision",
    "--reason": "reason",
    "--event": "event",
    "--tool": "tool",
    "--agent": "act",
    "--sub": "sub",
    "--task": "task_id",
    "--jti": "jti",
    "--search": "q",
}


class Command(BaseCommand):
    help = "Works with the audit log."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        export = actions.add_parser("export", help="Write events to stdout, oldest first.")
        export.add_argument("--format", choices=FORMATS, default="jsonl")
        for flag, field in _FILTERS.items():
            export.add_argument(flag, dest=field, metavar=flag[2:].upper())

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        getattr(self, f"_{action}")(**options)

    def _export(self, format: str, **options: Any) -> None:
        form = SearchForm(options)
        for flag, field in _FILTERS.items():
            # An unset shell variable must not export the whole log.
            if options[field] is not None and not options[field].strip():
                raise CommandError(f"{flag} is empty.")
            if form.has_error(field):
                raise CommandError(f"{flag}: {form.errors[field][0]}")
        for chunk in FORMATS[format](form.search().batches()):
            self.stdout.write(chunk, ending="")
