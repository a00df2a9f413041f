"""Known deviations of servers from the chat completions API."""

import re
from typing import Any
from urllib.parse import urlsplit

from ..core import ErrorKind
from .base import Request, RequestError, UnsupportedParameterError

_SERVER_BY_DOMAIN = {"anthropic.com": "Anthropic", "openrouter.ai": "OpenRouter", "ollama.com": "Ollama"}
_OLLAMA_PORT = 11434
_MIN_TRUNCATED_TOKENS = 1024  # Ollama keeps at least half of its context, which is 2,048 tokens or more by default
_REMOVE = "Remove it."
_USE_MESSAGES_API = "Use the Messages API with `model: anthropic:{model}` and no `base_url`, or remove it."
_FIXES_BY_SERVER = {
    "Anthropic": dict.fromkeys(["response_format", "reasoning_effort", "service_tier"], _USE_MESSAGES_API)
    | dict.fromkeys(["seed", "frequency_penalty", "presence_penalty", "logit_bias"], _REMOVE),
    "Ollama": {"max_completion_tokens": "Use `max_tokens`.", "tool_choice": _REMOVE, "logit_bias": _REMOVE},
}
_GEMINI_WITHOUT_SAMPLING = re.compile(r"\bgemini-(?:3\.[5-9]-flash|[4-9]\b)")


def identify_server(url: str) -> str:
    """Return the name of a known server, or an empty string."""
    parts = urlsplit(url)
    domain = ".".join((parts.hostname or "").split(".")[-2:])
    return _SERVER_BY_DOMAIN.get(domain, "Ollama" if parts.port == _OLLAMA_PORT else "")


def reject_ignored_parameters(request: Request, server: str) -> None:
    model = request["model"]
    for name, fix in _FIXES_BY_SERVER.get(server, {}).items():
        if request.get(name) is not None and (name, request[name]) != ("tool_choice", "auto"):
            raise _create_ignored_error(f"{server}'s chat completions API", model, name, fix)
    if server == "Anthropic" and any(_is_strict(tool) for tool in request.get("tools") or []):
        message = f"Anthropic's chat completions API ignores `strict` in `tools`. {_USE_MESSAGES_API}"
        raise UnsupportedParameterError(message.format(model=model), model, "tools")
    for name in ("temperature", "top_p"):
        if request.get(name) is not None and _GEMINI_WITHOUT_SAMPLING.search(model):
            raise _create_ignored_error(model, model, name, _REMOVE)


def _is_strict(tool: Any) -> bool:
    function = tool.get("function") if isinstance(tool, dict) else None
    return isinstance(function, dict) and bool(function.get("strict"))


def _create_ignored_error(subject: str, model: str, name: str, fix: str) -> UnsupportedParameterError:
    message = f"{subject} ignores the parameter `{name}`, so it cannot affect the outputs. {fix.format(model=model)}"
    return UnsupportedParameterError(message, model, name)


def add_server_fields(request: Request, server: str) -> Request:
    """Stop OpenRouter from routing to a provider that lacks a parameter, unless `request` allows it."""
    if server == "OpenRouter" and isinstance(routing := request.get("provider", {}), dict):
        return request | {"provider": {"require_parameters": True} | routing}
    return request


def validate_ollama_response(request: Request, input_tokens: int | None) -> None:
    """Raise if Ollama ignored a parameter, or read fewer tokens than the prompt has words."""
    reject_ignored_parameters(request, "Ollama")
    if input_tokens is None or input_tokens < _MIN_TRUNCATED_TOKENS:
        return
    # A chat template may omit parts of assistant and tool messages.
    texts = [message.get("content") for message in request["messages"] if message.get("role") in ("system", "user")]
    if input_tokens < (word_count := sum(len(text.split()) for text in texts if isinstance(text, str))):
        message = f"Ollama truncated a prompt of {word_count:,} words to {input_tokens:,} tokens"
        raise RequestError(ErrorKind.REJECTED, f"{message}: increase OLLAMA_CONTEXT_LENGTH", allows_retry=False)
