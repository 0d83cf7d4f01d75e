"""The app's pages in the Django admin."""

from django.contrib import admin

from subactid_mcp.admin.approvals import ApprovalAdmin
from subactid_mcp.admin.blocks import BlockAdmin
from subactid_mcp.admin.events import AuditEventAdmin
from subactid_mcp.admin.scopes import ScopeAdmin
from subactid_mcp.admin.tools import ToolPolicyAdmin
from subactid_mcp.models import Approval, AuditEvent, Block, Scope, ToolPolicy

__all__ = ["register"]


def register(site: admin.AdminSite) -> None:
    """Add the pages to a site's own `AdminSite`. They link to each other, so they go together."""
    site.register(Approval, ApprovalAdmin)
    site.register(Block, BlockAdmin)
    site.register(AuditEvent, AuditEventAdmin)
    site.register(Scope, ScopeAdmin)
    site.register(ToolPolicy, ToolPolicyAdmin)


register(admin.site)
