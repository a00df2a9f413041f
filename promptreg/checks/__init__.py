"""Check factories for a suite's or a case's `checks`. Each name is also a YAML key."""

lazy from .custom import python
lazy from .judges import judge
lazy from .structure import fields, json_schema, number
lazy from .text import (
    allowed_urls,
    citations,
    contains,
    facts,
    max_words,
    min_words,
    not_contains,
    refusal,
    regex,
    similar,
)
lazy from .tools import no_tool_call, tool_call

__all__ = [
    "allowed_urls", "citations", "contains", "facts", "fields", "json_schema", "judge", "max_words", "min_words",
    "no_tool_call", "not_contains", "number", "python", "refusal", "regex", "similar", "tool_call",
]  # fmt: skip
