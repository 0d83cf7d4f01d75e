from typing import Any

from django.core.management.base import BaseCommand, CommandError

from subactid_mcp.doctor import Level, diagnose


class Command(BaseCommand):
    help = "Checks the settings, control plane, clock, database and allowlist. Exits 1 on a fault."
    # A failing system check is something to report, not a reason to stop.
    requires_system_checks = []

    def handle(self, *args: Any, **options: Any) -> None:
        styles = {
            Level.OK: self.style.SUCCESS,
            Level.SKIPPED: self.style.NOTICE,
            Level.WARNING: self.style.WARNING,
            Level.FAULT: self.style.ERROR,
        }
        faults = 0
        for level, topic, text, advice in diagnose():
            faults += level is Level.FAULT
            self.stdout.write(f"{styles[level](level.ljust(8))} {topic}: {_one_line(text)}")
            if advice:
                self.stdout.write(f"{'':8} {_one_line(advice)}")
        if faults:
            raise CommandError(f"Found {faults} {'fault' if faults == 1 else 'faults'}.")
        self.stdout.write("Found no faults.")


def _one_line(text: str) -> str:
    """Drivers' errors span lines, and names from the database can hold terminal controls."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())
