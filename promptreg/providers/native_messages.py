"""Conversion between chat messages and pydantic-ai's messages."""

from typing import Any

from pydantic_ai import messages as ai

from .._utils import to_text
from .._utils.secrets import redact_secrets
from ..core import FinishReason, Reply
from .base import Completion, Request, SharedPrefix, redact_reply
from .native_http import CACHE_MARKER, Exchange

_RESPONSE_KEY = "native_response"  # in `Reply.reasoning`: the response's parts, with thinking blocks and signatures
_REPLAYED_FIELDS = ("kind", "parts", "model_name", "provider_name", "canonical_system")


def convert_messages(request: Request, prefix: SharedPrefix | None) -> list[ai.ModelMessage]:
    converted: list[ai.ModelMessage] = []
    tool_names: dict[str, str] = {}
    for index, message in enumerate(request["messages"]):
        role, content = message["role"], message.get("content") or ""
        if prefix and index == prefix.message_index and isinstance(content, str):
            content = content[: prefix.length] + CACHE_MARKER + content[prefix.length :]
        if role == "assistant":
            converted.append(response := _convert_assistant_message(message, content))
            tool_names |= {call.tool_call_id: call.tool_name for call in response.tool_calls}
            continue
        part: ai.ModelRequestPart
        if role in ("system", "developer"):
            part = ai.SystemPromptPart(_join_text(content))
        elif role == "tool":
            part = ai.ToolReturnPart(tool_names[message["tool_call_id"]], _join_text(content), message["tool_call_id"])
        else:
            part = ai.UserPromptPart(
                list(map(_convert_part, content)) if isinstance(content, list) else to_text(content)
            )
        if converted and isinstance(converted[-1], ai.ModelRequest):
            converted[-1].parts = [*converted[-1].parts, part]
        else:
            converted.append(ai.ModelRequest([part]))
    return converted


def _convert_assistant_message(message: dict[str, Any], content: Any) -> ai.ModelResponse:
    if _RESPONSE_KEY in message:
        response: Any = ai.ModelMessagesTypeAdapter.validate_python([message[_RESPONSE_KEY]])[0]
        return response
    parts: list[ai.ModelResponsePart] = [ai.TextPart(_join_text(content))] if content else []
    for call in message.get("tool_calls") or []:
        parts.append(ai.ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"]))
    return ai.ModelResponse(parts)


def _join_text(content: Any) -> str:
    return "".join(part["text"] for part in content) if isinstance(content, list) else to_text(content)


def _convert_part(part: dict[str, Any]) -> ai.UserContent:
    if part["type"] == "text":
        return part["text"]
    if part["type"] != "image_url":
        raise ValueError(f"content of type {part['type']!r} is not supported")
    url, detail = part["image_url"]["url"], part["image_url"].get("detail")
    metadata = {"detail": detail} if detail else None
    if not url.startswith("data:"):
        return ai.ImageUrl(url, vendor_metadata=metadata)
    image = ai.BinaryContent.from_data_uri(url)
    image.vendor_metadata = metadata
    return image


def convert_response(response: ai.ModelResponse, exchange: Exchange, secrets: list[str]) -> Completion:
    details, usage = response.provider_details or {}, response.usage
    text = "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))
    calls = [
        {"name": call.tool_name, "arguments": to_text(call.args or "{}"), "id": call.tool_call_id}
        for call in response.tool_calls
    ]
    finish_reason: str | None = "tool_calls" if calls and response.finish_reason != "length" else response.finish_reason
    if details.get("refusal") or details.get("finish_reason") == "refusal":
        text, finish_reason = text or to_text(details.get("refusal") or ""), FinishReason.REFUSAL.value
    elif details.get("finish_reason") in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL"):  # the model's failure
        finish_reason = details["finish_reason"].lower()
    elif finish_reason == "error" or not (finish_reason or response.parts):
        raise ValueError("the response contains no output")
    fields: dict[str, Any] = {"finish_reason": finish_reason}
    if usage.input_tokens or usage.output_tokens:
        fields |= {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        fields |= {"cached_input_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
    if calls:
        dumped = ai.ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]
        fields["reasoning"] = {_RESPONSE_KEY: {name: dumped[name] for name in _REPLAYED_FIELDS if name in dumped}}
    reply = Reply(text, calls, **fields)
    served_model = redact_secrets(response.model_name or "", secrets).encode(errors="replace").decode()
    raw_usage = exchange.response and exchange.response.json().get("usage")  # pydantic-ai omits Anthropic's tier
    service_tier = details.get("service_tier") or (raw_usage or {}).get("service_tier")
    return Completion([redact_reply(reply, secrets)], served_model or None, service_tier=service_tier)
