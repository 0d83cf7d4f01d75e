"""Changes to the allowlist. Each commits together with its `policy.change` event."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from subactid_mcp.audit import writer
from subactid_mcp.audit.events import operator_event
from subactid_mcp.conf import get_config
from subactid_mcp.policy.models import Scope, ToolPolicy


def _state(kind: str, name: str) -> dict[str, Any] | None:
    # Locked, so that two changes at once each record the true "before".
    policy = ToolPolicy.objects.select_for_update().filter(kind=kind, name=name).first()
    if policy is None:
        return None
    return {
        "enabled": policy.enabled,
        "scopes": sorted(policy.scopes.values_list("name", flat=True)),
        "high_risk": policy.high_risk,
    }


@contextmanager
def recorded(policies: Iterable[tuple[str, str]], *, by: str) -> Iterator[None]:
    """Record whatever the block does to the policies with these kinds and names."""
    with transaction.atomic(using=get_config().database):
        states = {key: _state(*key) for key in sorted(policies)}
        yield
        for (kind, name), before in states.items():
            if (after := _state(kind, name)) != before:
                detail = {"kind": kind, "before": before, "after": after}
                writer.record_with_change(operator_event("policy.change", by, detail, tool=name))


def require_scopes(policy: ToolPolicy, names: Iterable[str]) -> None:
    """Replace a policy's scopes, creating those that are new."""
    scopes = [Scope(name=name.strip()) for name in names]
    for scope in scopes:
        scope.clean_fields()
    policy.set_scopes(Scope.objects.get_or_create(name=scope.name)[0] for scope in scopes)


def allow(
    name: str,
    scopes: Iterable[str],
    *,
    kind: str = "tool",
    high_risk: bool | None = None,
    by: str,
) -> ToolPolicy:
    """Switch a policy on, creating it if need be. What is left out keeps its value."""
    ToolPolicy(kind=kind, name=name).clean_fields()
    with recorded([(kind, name)], by=by):
        policy, _ = ToolPolicy.objects.get_or_create(kind=kind, name=name)
        policy.enabled = True
        if high_risk is not None:
            policy.high_risk = high_risk
        policy.save()
        if required := list(scopes):
            require_scopes(policy, required)
        elif not policy.scopes.exists():
            raise ValidationError("A policy needs at least one scope.", code="no_scope")
    return policy


def switch(policies: Collection[tuple[str, str]], enabled: bool, *, by: str) -> int:
    """Switch policies on or off, keeping their options. Return how many there were."""
    with recorded(policies, by=by):
        return sum(
            ToolPolicy.objects.filter(kind=kind, name=name).update(enabled=enabled)
            for kind, name in policies
        )
