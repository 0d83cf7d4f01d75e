from subactid_mcp.audit.models import AuditEvent
from subactid_mcp.policy.models import RequiredScope, Scope, ToolPolicy

__all__ = ["AuditEvent", "RequiredScope", "Scope", "ToolPolicy"]
