import io

from django.core.management import CommandError, call_command

from subactid_mcp.registry import registry


def policy(*arguments):
    output = io.StringIO()
    call_command("mcp_policy", *map(str, arguments), stdout=output, stderr=output)
    return output.getvalue()


def failing(*arguments):
    """Return the exit status, the error and what was printed before it."""
    output = io.StringIO()
    try:
        call_command("mcp_policy", *map(str, arguments), stdout=output, stderr=output)
    except CommandError as error:
        return error.returncode, str(error), output.getvalue()
    raise AssertionError(f"It succeeded: {output.getvalue()}")


def redeploy(name, description):
    """Make a registered tool's description change, as a deploy would."""
    entry = registry.get("tool", name)
    entry.definition = {**entry.definition, "description": description}
    for derived in ("fingerprint", "encoded_definition"):
        vars(entry).pop(derived, None)
