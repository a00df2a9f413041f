"""Formatting of numbers, lists and untrusted text for messages and reports."""

import re
from collections.abc import Iterable, Sequence
lazy from difflib import get_close_matches

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:max_items]) + (f" and {len(names) - max_items:,} more" if len(names) > max_items else "")


def format_percent(proportion: float | None, digits: int = 1) -> str:
    if proportion is None or proportion != proportion:
        return "unknown"
    return "<1%" if not digits and 0 < proportion < 0.005 else f"{proportion:.{digits}%}"


def format_p_value(p_value: float) -> str:
    return "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.2g}"


def format_cost(cost: float | None, digits: int = 2) -> str:
    """Format US dollars, with cents and at least `digits` significant digits."""
    if cost is None or cost != cost:
        return "unknown"
    return f"${cost:,.{max(2, digits - 1 - int(f'{cost:.{digits - 1}e}'.partition('e')[2] or 0))}f}"


def format_points(difference: float) -> str:
    """Format a difference of proportions as signed percentage points."""
    return f"{100 * difference:+z.1f}".replace("-", "−")


def format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def truncate(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def truncate_at_difference(texts: Sequence[str], max_length: int) -> list[str]:
    """Truncate each of `texts`, dropping their common start if the first difference would not be visible."""
    if max(map(len, texts), default=0) > max_length and len(set(texts)) > 1:
        common_length = next(
            (i for i, chars in enumerate(zip(*texts, strict=False)) if len(set(chars)) > 1), min(map(len, texts))
        )
        if common_length > max_length // 2:
            texts = [f"…{text[common_length - max_length // 4 :]}" for text in texts]
    return [truncate(text, max_length) for text in texts]


def escape_control_characters(text: str) -> str:
    """Escape terminal control codes, bidirectional overrides and lone surrogates."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def suggest_choice(value: object, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `choices`, or lists them."""
    options = list(choices)
    if matches := get_close_matches(str(value).lower(), options, n=1, cutoff=0.7):
        return f"Did you mean '{matches[0]}'?"
    return f"Use one of: {format_list(options, 20)}." if options else "No values are available."
