"""Parsing of a chat completion's response body."""

import json
import re
from typing import Any

from .._utils import to_text
from .._utils.secrets import redact_secrets
from ..core import FinishReason, Reply
from .base import Completion, Request, redact_reply
from .chat_servers import validate_ollama_response

_SERVER_ERRORS = ("error", "abort", "insufficient_system_resource")  # finish reasons that come with HTTP 200
_FILTER_REASONS = ("content_filter", "function_call_filter")  # Gemini appends a colon and a category
_FILTER_CODES = ("content_filter", "content_policy_violation", "data_inspection_failed")
_FILTER_MESSAGE = re.compile(
    "(?i)(prompt|input) was flagged|blocked by content filtering|content management policy|Content Exists Risk"
    "|ContentPolicyViolation|PROHIBITED_CONTENT"
)
_INVALID_OUTPUT_CODES = ("tool_use_failed", "json_validate_failed", "output_parse_failed")
_INVALID_TOOL_CALL = re.compile("(?i)error parsing tool call|failed to parse tool call")  # Ollama and llama.cpp
_REASONING_FIELDS = ("reasoning_content", "reasoning_details")


class MalformedResponseError(Exception):
    """The response body is not a chat completion."""


def unwrap_error(body: Any) -> dict[str, Any]:
    """Return the error object in `body`, which Gemini wraps in a list."""
    body = body[0] if isinstance(body, list) and body else body
    error = body.get("error", body) if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def parse_rejection(body: Any, status: int) -> Completion | None:
    """Return an empty reply to score if the error `body` rejects the model's output or the case's content."""
    if status not in (200, 400, 403, 422, 500):
        return None
    error = unwrap_error(body)
    code, message, metadata = error.get("code"), to_text(error.get("message") or ""), error.get("metadata")
    is_moderated = isinstance(metadata, dict) and "flagged_input" in metadata
    if code in _INVALID_OUTPUT_CODES:
        return Completion([Reply(finish_reason=code)], is_rejection=True)
    if _INVALID_TOOL_CALL.match(message):
        return Completion([Reply(finish_reason="tool_use_failed")], is_rejection=True)
    if code in _FILTER_CODES or is_moderated or _FILTER_MESSAGE.search(message):
        return Completion([Reply(finish_reason=FinishReason.CONTENT_FILTER.value)], is_rejection=True)
    return None


def parse_completion(content: bytes, request: Request, secrets: list[str]) -> Completion:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise MalformedResponseError from error
    if not isinstance(body, dict):
        raise MalformedResponseError
    if body.get("error") and (rejection := parse_rejection(body, 200)):
        return rejection
    if not (choices := _require_objects(body.get("choices"))):
        raise MalformedResponseError
    input_counts, output_tokens = _parse_usage(body.get("usage"))
    if body.get("system_fingerprint") == "fp_ollama":
        validate_ollama_response(request, input_counts.get("input_tokens"))
    replies = []
    for index, choice in enumerate(choices):
        # The prompt is billed once per request, so the replies' tokens sum to the request's usage.
        counts: dict[str, Any] = dict.fromkeys(input_counts, 0) if index else dict(input_counts)
        counts["output_tokens"] = None if output_tokens is None else (output_tokens + index) // len(choices)
        text, calls, finish_reason = _parse_choice(choice)
        # Only a tool step needs the reasoning, which would otherwise enlarge the cache and baselines.
        reasoning = {k: v for k in _REASONING_FIELDS if calls and (v := choice["message"].get(k)) is not None}
        reply = Reply(text, calls, finish_reason=finish_reason, reasoning=reasoning or None, **counts)
        replies.append(redact_reply(reply, secrets))
    served_model, service_tier = (_parse_label(body.get(key), secrets) for key in ("model", "service_tier"))
    return Completion(replies, served_model, service_tier=service_tier)


def _parse_label(value: Any, secrets: list[str]) -> str | None:
    return redact_secrets(to_text(value), secrets).encode(errors="replace").decode() if value else None


def _parse_usage(usage: Any) -> tuple[dict[str, int], int | None]:
    """Return the reported input counts by `Reply` field, and the output tokens including reasoning."""
    input_tokens, output_tokens = _get_count(usage, "prompt_tokens"), _get_count(usage, "completion_tokens")
    total_tokens = _get_count(usage, "total_tokens")
    if input_tokens and total_tokens:  # Gemini and xAI omit reasoning from `completion_tokens`
        output_tokens = max(output_tokens or 0, total_tokens - input_tokens)
    cached_tokens = _get_count(usage, "prompt_tokens_details", "cached_tokens")
    counts = {
        "input_tokens": input_tokens,
        "cached_input_tokens": _get_count(usage, "prompt_cache_hit_tokens") or cached_tokens,
        "cache_write_tokens": _get_count(usage, "prompt_tokens_details", "cache_write_tokens"),
    }
    return {name: count for name, count in counts.items() if count is not None}, output_tokens


def _get_count(value: Any, *path: str) -> int | None:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, int) and value >= 0 else None


def _parse_choice(choice: dict[str, Any]) -> tuple[str, list[dict[str, Any]], str | None]:
    """Return the text, tool calls and finish reason."""
    finish_reason, message = choice.get("finish_reason"), choice.get("message")
    if choice.get("error") and (rejection := parse_rejection(choice, 200)):
        return "", [], rejection.replies[0].finish_reason
    if isinstance(finish_reason, str) and finish_reason.startswith(_FILTER_REASONS):
        finish_reason, message = finish_reason.partition(":")[0], message or {}
    if choice.get("error") or finish_reason in _SERVER_ERRORS or not isinstance(message, dict):
        raise MalformedResponseError
    if not (finish_reason or message):
        raise MalformedResponseError
    content = message.get("content")
    if isinstance(content, list):
        content = "".join(to_text(part.get("text") or "") for part in _require_objects(content))
    if message.get("refusal"):
        content, finish_reason = content or message["refusal"], FinishReason.REFUSAL.value
    calls = [_parse_tool_call(call) for call in _require_objects(message.get("tool_calls") or [])]
    return to_text(content or ""), calls, to_text(finish_reason) if finish_reason else None


def _parse_tool_call(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or call.get("custom")
    if not isinstance(function, dict) or "name" not in function:
        raise MalformedResponseError
    arguments = to_text(function.get("arguments", function.get("input")) or "{}")
    echoed_fields = {key: call[key] for key in ("id", "extra_content") if call.get(key)}
    return {"name": to_text(function["name"]), "arguments": arguments, **echoed_fields}


def _require_objects(value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise MalformedResponseError
    return value
