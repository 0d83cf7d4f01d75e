"""What a call uses up: an approval, and room under a rate limit. Both commit with its row."""

import logging
from collections.abc import Mapping
from typing import Any

from django.db import Error
from django.http import HttpRequest

from subactid_mcp.audit import writer
from subactid_mcp.audit.events import Event
from subactid_mcp.http.locations import approval_url
from subactid_mcp.policy import housekeeping, rates
from subactid_mcp.policy.approvals import Petition
from subactid_mcp.policy.decision import Rule
from subactid_mcp.policy.models import Approval
from subactid_mcp.refusals import Refusal
from subactid_mcp.registry.entries import Entry, without_noise
from subactid_mcp.signals import approval_requested
from subactid_mcp.tokens.caller import Caller

logger = logging.getLogger("subactid_mcp")


class Spending:
    def __init__(self, rule: Rule, caller: Caller, entry: Entry, sent: Mapping[str, Any]) -> None:
        self._rule, self._caller, self._entry, self._sent = rule, caller, entry, sent

    def _petition(self) -> Petition:
        sent = without_noise(self._sent, self._entry.input_schema)
        return Petition(self._caller, self._entry.kind, self._entry.name, sent)

    def record(
        self, event: Event, validated: Mapping[str, Any], request: HttpRequest | None
    ) -> int | Refusal:
        """Return the id of the allowed call's row, or the refusal, with nothing spent."""
        housekeeping.schedule()

        def spend() -> Event:
            detail = {"approval": self._petition().spend()} if self._rule.approval else {}
            if self._rule.rate:
                rates.spend(self._caller, self._entry.kind, self._entry.name, self._rule.rate)
            return {**event, "decision": "allow", "detail": detail}

        outcome = writer.record_spending(event, spend)
        if isinstance(outcome, Refusal) and outcome.reason == "approval_required":
            return self._ask_a_person(event, validated, request)
        return outcome

    def _ask_a_person(
        self, event: Event, validated: Mapping[str, Any], request: HttpRequest | None
    ) -> Refusal:
        try:
            approval, is_new = self._petition().file(event, validated)
        except Refusal as refusal:
            return refusal
        except Error as error:
            logger.error("A request for approval could not be stored: %s", error)
            return Refusal("policy_unavailable")
        if approval.state == Approval.State.DECLINED:
            return Refusal("approval_required", "A person declined this call. Do not repeat it.")
        url = approval_url(request, approval.pk)
        if is_new:
            approval_requested.send_robust(Approval, approval=approval, url=url)
        text = "Repeat it with the same arguments once a person has approved it"
        return Refusal("approval_required", f"{text} at {url}" if url else f"{text}.", link=url)
