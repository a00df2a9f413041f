"""Conversion, hashing and lookup of JSON-like values."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any


def _reject_constant(constant: str) -> None:
    raise ValueError(constant)


_STRICT_DECODER = json.JSONDecoder(parse_constant=_reject_constant)


def try_parse_json(text: str, default: Any) -> Any:
    """Parse `text` as strict JSON, or return `default`."""
    try:
        return _STRICT_DECODER.decode(text)
    except ValueError, RecursionError:
        return default


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)


def to_text(value: Any) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def to_list(value: Any) -> list[Any]:
    """Convert a collection to a list, a single value to a list of one, and None to an empty list."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return list(value) if is_collection and not hasattr(value, "model_dump") else [] if value is None else [value]


def hash_value(value: Any) -> str:
    """Hash JSON-like data. Key order is significant, because a model sees it. Stored files depend on the result."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


@lru_cache(maxsize=4096, typed=True)
def normalize_key(name: object) -> str:
    """Convert a key or column name to lower snake case."""
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def select_variables(variables: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the entries of `variables` for `names`. The column "Order ID" matches the name `order_id`."""
    normalized = {normalize_key(name): value for name, value in variables.items()}
    return {name: variables.get(name, normalized[key]) for name in names if (key := normalize_key(name)) in normalized}


def get_field(data: Any, path: str) -> Any:
    """Return the value at a dotted `path` such as `items.0.sku`, or raise LookupError."""
    if isinstance(data, dict) and path in data:
        return data[path]
    head, _, tail = path.partition(".")
    if isinstance(data, list) and head.isdecimal():
        value = data[int(head)]
    elif isinstance(data, dict):
        # A spreadsheet header may differ from the output's key in letter case.
        value = data[head] if head in data else {key.lower(): data[key] for key in data}[head.lower()]
    else:
        raise LookupError(path)
    return get_field(value, tail) if tail else value
