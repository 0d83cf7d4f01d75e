"""Python's and Django's values as JSON's."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pydantic_core
from django.db.models import QuerySet
from django.utils.functional import Promise


def evaluated(value: Any) -> Any:
    """Resolve Django's lazy strings and querysets, at any depth."""
    if isinstance(value, Promise):
        return str(value)
    if isinstance(value, Mapping):
        return {evaluated(key): evaluated(item) for key, item in value.items()}
    if isinstance(value, list | tuple | QuerySet):
        return [evaluated(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: evaluated(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value


def serialisable(value: Any) -> Any:
    if isinstance(value, Promise | QuerySet):
        return evaluated(value)
    raise TypeError(f"a {type(value).__qualname__} cannot be written as JSON")


def json_text(value: Any) -> str:
    """An infinity becomes null."""
    return pydantic_core.to_json(value, fallback=serialisable, inf_nan_mode="null").decode()


def as_json(value: Any) -> Any:
    """Return a copy made of JSON's own types."""
    return pydantic_core.from_json(json_text(value))


def wire(model: Any) -> dict[str, Any]:
    """Return one of the SDK's models, or a dict of the same shape, as it is sent."""
    if isinstance(model, Mapping):
        return dict(as_json(model))
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))
