from django.core.management import call_command

from benchmarks.workload import SCOPE, TOOL
from subactid_mcp.models import AuditEvent


def allow_tool() -> None:
    call_command("mcp_policy", "allow", TOOL, "--scope", SCOPE)


def count_rows() -> int:
    return AuditEvent.objects.filter(event="tool.call", decision="allow").count()
