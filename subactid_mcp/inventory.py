"""What the code registers and what the allowlist says, side by side."""

from dataclasses import dataclass

from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from subactid_mcp.policy.models import ToolPolicy
from subactid_mcp.registry import Entry, registry


class State(models.TextChoices):
    ALLOWED = "allowed", _("allowed")
    OFF = "off", _("switched off")
    NEW = "new", _("not allowed")
    GONE = "gone", _("gone from the code")


@dataclass(frozen=True)
class Item:
    kind: str
    name: str
    entry: Entry | None
    policy: ToolPolicy | None

    @property
    def scopes(self) -> list[str]:
        return [scope.name for scope in self.policy.scopes.all()] if self.policy else []

    @property
    def state(self) -> State:
        if self.policy is not None and not self.policy.enabled:
            return State.OFF
        if self.entry is None:
            return State.GONE
        return State.ALLOWED if self.scopes else State.NEW

    @property
    def controls(self) -> list[str]:
        return [gettext("high-risk")] if self.policy and self.policy.high_risk else []


def item_named(kind: str, name: str) -> Item:
    policy = ToolPolicy.objects.filter(kind=kind, name=name).prefetch_related("scopes").first()
    return Item(kind, name, registry.get(kind, name), policy)


def inventory() -> list[Item]:
    """Return every registered entry and every policy, ordered by name."""
    policies = {(p.name, p.kind): p for p in ToolPolicy.objects.prefetch_related("scopes")}
    entries = {(e.name, e.kind): e for k in ToolPolicy.Kind.values for e in registry.entries(k)}
    return [
        Item(kind, name, entries.get((name, kind)), policies.get((name, kind)))
        for name, kind in sorted(policies.keys() | entries.keys())
    ]
