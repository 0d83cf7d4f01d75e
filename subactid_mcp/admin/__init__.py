from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from subactid_mcp.models import AuditEvent, Scope, ToolPolicy


@admin.register(Scope)
class ScopeAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["name", "description"]


class ToolPolicyForm(forms.ModelForm):  # type: ignore[type-arg]
    scopes: Any = forms.ModelMultipleChoiceField(None)

    class Meta:
        model = ToolPolicy
        fields = ["kind", "name", "scopes", "high_risk", "enabled"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["scopes"].queryset = Scope.objects.all()  # type: ignore[attr-defined]


@admin.register(ToolPolicy)
class ToolPolicyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    form = ToolPolicyForm
    list_display = ["name", "kind", "high_risk", "enabled"]


@admin.register(AuditEvent)
class AuditEventAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["at", "event", "tool", "decision", "reason", "sub", "act"]
    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
