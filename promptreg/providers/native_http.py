"""The HTTP client of the native SDKs. It records each exchange, filters headers and adds the cache breakpoint."""

import json
import re
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import httpx2

# pydantic-ai has no breakpoint inside a system text, so this marker carries its offset to the serialized body.
CACHE_MARKER = uuid4().hex
PLACEHOLDER_KEY = "promptreg-no-key"  # without a key, the SDKs would load the default credentials
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
_PROTOCOL_HEADER = re.compile("accept(-encoding)?|content-type|user-agent|anthropic-(version|beta)|x-stainless-.*")


@dataclass
class Exchange:
    is_dry_run: bool = False
    body: Any = None
    response: httpx2.Response | None = None
    error: Exception | None = None


current_exchange: ContextVar[Exchange] = ContextVar("current_exchange")


class NativeClient(httpx2.AsyncClient):
    def __init__(self, allows_custom_headers: bool, key: str) -> None:
        super().__init__(timeout=httpx2.Timeout(3600, connect=5), limits=httpx2.Limits(max_connections=None))
        self._allows_custom_headers, self._key = allows_custom_headers, key

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        exchange, content = current_exchange.get(), await request.aread()
        exchange.body = json.loads(content)
        if exchange.is_dry_run:
            raise RuntimeError("a dry run sends no request")
        if CACHE_MARKER.encode() in content:
            _insert_breakpoint(exchange.body, is_anthropic="messages" in exchange.body)
            content = json.dumps(exchange.body).replace(CACHE_MARKER, "").encode()
        headers = {name: value for name, value in request.headers.items() if self._allows_header(name, value)}
        request = httpx2.Request("POST", request.url, headers=headers, content=content, extensions=request.extensions)
        try:
            exchange.response = await super().send(request, follow_redirects=False)
        except httpx2.HTTPError as error:
            exchange.error = error
            raise
        return exchange.response.raise_for_status()  # raised here, so that pydantic-ai cannot resend an altered request

    def _allows_header(self, name: str, value: str) -> bool:
        if name == "content-length" or value.removeprefix("Bearer ") == PLACEHOLDER_KEY:
            return False
        is_key = name in _KEY_HEADERS and value.removeprefix("Bearer ") == self._key
        return self._allows_custom_headers or is_key or bool(_PROTOCOL_HEADER.fullmatch(name))


def _insert_breakpoint(body: dict[str, Any], is_anthropic: bool) -> None:
    """Split the text block that contains CACHE_MARKER, and make its first part the end of the cached prefix."""
    breakpoint_fields: dict[str, Any]
    if is_anthropic:
        text_type, breakpoint_fields = "text", {"cache_control": {"type": "ephemeral"}}
        containers = [(body, "system"), *((message, "content") for message in body["messages"])]
    else:
        text_type, breakpoint_fields = "input_text", {"prompt_cache_breakpoint": {"mode": "explicit"}}
        containers = [(item, "content") for item in body["input"] if "role" in item]
    previous_block: dict[str, Any] = {}
    for container, key in containers:
        if not is_anthropic and container["role"] == "assistant":  # only input blocks accept a breakpoint
            if CACHE_MARKER not in str(container):
                continue
            previous_block.update(breakpoint_fields)
            return
        content = container.get(key) or []
        blocks = container[key] = [{"type": text_type, "text": content}] if isinstance(content, str) else content
        if not blocks:
            del container[key]
        for index, block in enumerate(blocks):
            head, marker, tail = block.get("text", "").partition(CACHE_MARKER)
            if not marker:
                previous_block = previous_block if "thinking" in block["type"] else block
                continue
            if not head.strip():  # Anthropic rejects a block that contains only whitespace
                previous_block.update(breakpoint_fields)
            elif not tail.strip():
                block.update(breakpoint_fields)
            else:
                blocks[index : index + 1] = block | {"text": head} | breakpoint_fields, block | {"text": tail}
            return
