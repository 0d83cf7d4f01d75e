"""An entry's definition, laid out for a person to read."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from subactid_mcp.registry import Entry

_LIMITS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "format")


def _type_name(schema: Mapping[str, Any]) -> str:
    if "const" in schema or "enum" in schema:
        choices = schema.get("enum", [schema.get("const")])
        return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
    if arms := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_type_name, arms))
    if isinstance(schema.get("items"), dict):
        return f"array[{_type_name(schema['items'])}]"
    declared = schema.get("type") or schema.get("$ref", "any").rpartition("/")[2]
    return declared if isinstance(declared, str) else " | ".join(declared)


def parameters(schema: Any, prefix: str = "") -> Iterator[dict[str, Any]]:
    """Yield a row for each parameter, and for each field inside one."""
    if not isinstance(schema, dict):
        return
    for name, part in schema.get("properties", {}).items():
        part = part if isinstance(part, dict) else {}
        yield {
            "name": prefix + name,
            "type": _type_name(part),
            "limits": ", ".join(f"{key} {part[key]}" for key in _LIMITS if key in part),
            "required": name in schema.get("required", ()),
            "default": json.dumps(part["default"], ensure_ascii=False) if "default" in part else "",
            "description": part.get("description", ""),
        }
        yield from parameters(part, f"{prefix}{name}.")
    for arm in schema.get("anyOf") or schema.get("oneOf") or ():
        yield from parameters(arm, prefix)
    yield from parameters(schema.get("items"), f"{prefix[:-1]}[].")


def describe(entry: Entry) -> dict[str, Any]:
    definition = entry.definition
    hints = definition.get("annotations", {})
    return {
        "title": definition.get("title", ""),
        "description": definition.get("description", ""),
        "source": entry.source,
        "hints": [name.removesuffix("Hint") for name, value in hints.items() if value is True],
        "parameters": list(parameters(entry.input_schema)),
    }
