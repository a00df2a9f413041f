"""OpenAI's explicit prompt caching, which GPT-5.6 and later models accept."""

import re
from typing import Any

from .._utils import to_text
from .base import Request, SharedPrefix
from .chat_parsing import parse_rejection

_MODEL_WITH_BREAKPOINTS = re.compile(r"(?i)\bgpt-(?:5\.(?:[6-9]|\d\d)|[6-9])(?!\d)")
_MAX_KEY_LENGTH = 64


def build_cache_fields(request: Request, prefix: SharedPrefix | None) -> Request:
    """Return the fields that cache `prefix` and nothing else. In implicit mode, every case pays a write premium."""
    options = request.get("prompt_cache_options", {})
    if not _MODEL_WITH_BREAKPOINTS.search(request["model"]):
        return {}
    if not isinstance(options, dict) or "prompt_cache_retention" in request:  # the options supersede the retention
        return {}
    fields: Request = {"prompt_cache_options": {"mode": "explicit"} | options}
    if prefix and (messages := _add_breakpoint(request["messages"], prefix)):
        key = request.get("prompt_cache_key", prefix.key[:_MAX_KEY_LENGTH])
        fields |= {"messages": messages, "prompt_cache_key": key}
    return fields


def _add_breakpoint(messages: list[dict[str, Any]], prefix: SharedPrefix) -> list[dict[str, Any]] | None:
    """Return a copy with a breakpoint at the last valid position in `prefix`, unless the user has set one."""
    if any(isinstance(m.get("content"), list) and _has_breakpoint(m["content"]) for m in messages):
        return None
    for index in range(prefix.message_index, -1, -1):
        message, text = messages[index], messages[index].get("content")
        if isinstance(text, str) and message.get("role") != "assistant":
            length = prefix.length if index == prefix.message_index else len(text)
            if text[:length]:
                parts = [{"type": "text", "text": text[:length], "prompt_cache_breakpoint": {"mode": "explicit"}}]
                parts += [{"type": "text", "text": text[length:]}] if text[length:] else []
                return [*messages[:index], message | {"content": parts}, *messages[index + 1 :]]
    return None


def _has_breakpoint(parts: list[Any]) -> bool:
    return any(isinstance(part, dict) and "prompt_cache_breakpoint" in part for part in parts)


def may_reject_cache_fields(error: Any, is_first_single_request: bool) -> bool:
    """Return whether the SDK's `APIStatusError` names a cache field, or has no other known cause."""
    if parse_rejection(error.body, error.status_code):  # a second attempt would replace a failed trial
        return False
    is_unexplained = is_first_single_request and str(error.param or "messages").startswith("messages")
    return error.status_code in (400, 404, 422) and ("prompt_cache" in to_text(error.body) or is_unexplained)
