"""Turns what a tool returns into a result: structured content, repeated as text."""

import dataclasses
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
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: _evaluated(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


def _serialisable(value: Any) -> Any:
    if isinstance(value, Promise | QuerySet):
        return _evaluated(value)
    raise TypeError(f"a {type(value).__qualname__} cannot be written as JSON")


def as_json(value: Any) -> Any:
    """Return a copy made of JSON's own types. An infinity becomes null."""
    text = pydantic_core.to_json(value, fallback=_serialisable, inf_nan_mode="null")
    return pydantic_core.from_json(text)


def data_result(structured: dict[str, Any]) -> Result:
    text = pydantic_core.to_json(structured).decode()
    if "NaN" in text or "Infinity" in text:
        pydantic_core.from_json(text, allow_inf_nan=False)  # Raises, unless they are in strings.
    return {**text_result(text), "structuredContent": structured}


def _wrapped(schema: Schema) -> Schema:
    inner = {key: value for key, value in schema.items() if key != "$defs"}
    outer = {"type": "object", "properties": {"result": inner}, "required": ["result"]}
    return {**outer, "$defs": schema["$defs"]} if "$defs" in schema else outer


class Output:
    """Structured content is always an object, so any other value goes under `result`."""

    def __init__(self, hint: Any) -> None:
        adapter: TypeAdapter[Any] = TypeAdapter(hint)
        self._validator, self._serializer = adapter.validator, adapter.serializer
        # Anyone can put anything in a dataclass, and the validator takes an instance on trust.
        self._recheck: TypeAdapter[Any] | None = None
        if "'type': 'dataclass'" in repr(adapter.core_schema):
            self._recheck = TypeAdapter(tuple[hint], config={"revalidate_instances": "always"})
        self.schema: Schema | None = None
        self._wraps = False
        if hint is not Any:
            schema = schema_of(adapter, "serialization")
            self._wraps = schema.get("type") != "object"
            self.schema = _wrapped(schema) if self._wraps else schema

    def convert(self, value: Any) -> Result:
        if isinstance(value, Iterator):
            value = list(value)
        try:
            data = self._dump(value)
        except (ValidationError, pydantic_core.PydanticSerializationError):
            data = self._dump(_evaluated(value))
        if isinstance(data, str) and isinstance(value, str | Promise):
            return {**text_result(data), "structuredContent": {"result": data}}
        return data_result({"result": data} if self._wraps or not isinstance(data, dict) else data)

    def _dump(self, value: Any) -> Any:
        if self._recheck:
            self._recheck.validator.validate_python((value,), by_name=True)
        return self._serializer.to_python(
            self._validator.validate_python(value, by_name=True),
            mode="json",
            by_alias=True,
            fallback=_serialisable,
            warnings="error",
        )
