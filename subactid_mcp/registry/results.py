"""Turns what a tool returns into a result: structured content, repeated as text."""

from collections.abc import Iterator, Mapping
from typing import Any

import pydantic_core
from django.db.models import QuerySet
from django.utils.functional import Promise
from pydantic import TypeAdapter, ValidationError

from subactid_mcp.registry.entries import Result
from subactid_mcp.registry.schemas import Schema, schema_of


def text_result(text: str, *, is_error: bool = False) -> Result:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _evaluated(value: Any) -> Any:
    """Resolve Django's lazy strings and querysets, at any depth."""
    if isinstance(value, Promise):
        return str(value)
    if isinstance(value, Mapping):
        return {_evaluated(key): _evaluated(item) for key, item in value.items()}
    if isinstance(value, list | tuple | QuerySet):
        return [_evaluated(item) for item in value]
    return value


def _serialisable(value: Any) -> Any:
    if isinstance(value, Promise | QuerySet):
        return _evaluated(value)
    raise TypeError(f"a {type(value).__qualname__} cannot be written as JSON")


def _wrapped(schema: Schema) -> Schema:
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    outer = {"type": "object", "properties": {"result": inner}, "required": ["result"]}
    return {**outer, "$defs": schema["$defs"]} if "$defs" in schema else outer


class Output:
    """Structured content is always an object, so any other value goes under `result`."""

    def __init__(self, hint: Any) -> None:
        adapter: TypeAdapter[Any] = TypeAdapter(hint)
        self._validator, self._serializer = adapter.validator, adapter.serializer
        self.schema: Schema | None = None
        self._wraps: bool | None = None
        if hint is not Any:
            schema = schema_of(adapter, "serialization")
            self._wraps = schema.get("type") != "object"
            self.schema = _wrapped(schema) if self._wraps else schema

    def convert(self, value: Any) -> Result:
        if isinstance(value, Iterator):
            value = list(value)
        try:
            value = self._validator.validate_python(value, by_name=True)
        except ValidationError:
            value = self._validator.validate_python(_evaluated(value), by_name=True)
        if isinstance(value, str | Promise) and self._wraps is not False:
            text = str.__str__(str(value) if isinstance(value, Promise) else value)
            return {**text_result(text), "structuredContent": {"result": text}}
        document = self._serializer.to_json(
            value, by_alias=True, fallback=_serialisable, warnings=False
        )
        if self._wraps or not document.startswith(b"{"):
            document = b'{"result":%b}' % document
        structured = pydantic_core.from_json(document, allow_inf_nan=False)
        return {**text_result(document.decode()), "structuredContent": structured}
