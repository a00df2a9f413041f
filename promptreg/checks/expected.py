"""The comparison of an output, or its JSON, with an expected value."""

from decimal import Decimal, InvalidOperation
from typing import Any

from .._utils import get_field, to_text, truncate, try_parse_json
from ..core import NOT_JSON, Check, CheckContext, Reply
from .factory import build_binary_check, fold_case, quote_value


def match_value(expected: Any, actual: Any) -> bool:
    """Return whether the JSON value `actual` matches `expected`, which may be text from a CSV cell."""
    if isinstance(expected, str) and isinstance(actual, dict | list):
        expected = try_parse_json(expected, expected)
    if isinstance(expected, dict):
        return isinstance(actual, dict) and not find_mismatches(expected, actual)
    if isinstance(expected, list):
        if isinstance(actual, list):
            return len(actual) == len(expected) and all(map(match_value, expected, actual, strict=True))
        return any(match_value(option, actual) for option in expected)
    if type(actual) in (int, float):
        try:
            return Decimal(_normalize_value(expected)) == Decimal(repr(actual))
        except InvalidOperation:
            return False
    return _normalize_value(expected) == _normalize_value(actual)


def find_mismatches(expected_fields: dict[str, Any], data: Any) -> list[str]:
    mismatches = []
    for path, expected in expected_fields.items():
        try:
            if not match_value(expected, actual := get_field(data, str(path))):
                mismatches.append(f"expected {path} {quote_value(expected)}, got {quote_value(actual)}")
        except LookupError:
            mismatches.append(f"{path} is missing")
    return mismatches


def build_expected_check(expected: Any, name: str = "expected") -> Check:
    """Match text against the whole output, a list against any item, and a mapping against JSON fields."""
    options = expected if isinstance(expected, list) else [expected]
    texts = {_normalize_value(option) for option in options}
    structures = [option for option in options if isinstance(option, dict | list)]

    def find_failure(reply: Reply, _: CheckContext) -> str | None:
        if isinstance(expected, dict):
            return find_json_error(reply) or ", ".join(find_mismatches(expected, reply.data)) or None
        if _normalize_value(reply.answer) in texts:
            return None
        if any(isinstance(reply.data, dict | list) and match_value(option, reply.data) for option in structures):
            return None
        actual = quote_value(reply.answer) if reply.answer else "an empty output"
        return f"expected {truncate(' or '.join(map(quote_value, options)), 200)}, got {actual}"

    return build_binary_check({name: expected}, find_failure)


def _normalize_value(value: Any) -> str:
    return fold_case(to_text(value)).strip()


def find_json_error(reply: Reply) -> str | None:
    if reply.data is not NOT_JSON:
        return None
    hint = ": a code fence must contain valid JSON and have no text around it" if "```" in reply.answer else ""
    return f"the output is not JSON{hint}" if reply.answer else "the output is empty"
