"""The app's pages in the Django admin."""

from django.contrib import admin

from subactid_mcp.admin.events import AuditEventAdmin
from subactid_mcp.admin.scopes import ScopeAdmin
from subactid_mcp.admin.tools import ToolPolicyAdmin
from subactid_mcp.models import AuditEvent, Scope, ToolPolicy

__all__ = ["register"]


def register(site: admin.AdminSite) -> None:
    """Add the pages to a site's own `AdminSite`. They link to each other, so they go together."""
    site.register(AuditEvent, AuditEventAdmin)
    site.register(Scope, ScopeAdmin)
    site.register(ToolPolicy, ToolPolicyAdmin)


register(admin.site)
