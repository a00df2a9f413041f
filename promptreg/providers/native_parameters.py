"""Conversion of chat parameters to pydantic-ai's settings, and verification that the request body contains them."""

from typing import Any

from pydantic.alias_generators import to_camel
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from .base import Request, SharedPrefix, UnsupportedParameterError

_ANTHROPIC_MAX_TOKENS = 32_000  # the API requires a value; pydantic-ai lowers it to the model's limit

# For each API and chat parameter: pydantic-ai's setting, and the path of the value in the request body.
_PARAMETERS = {
    "openai-responses": {
        **{name: (name, name) for name in ("temperature", "top_p", "parallel_tool_calls")},
        **{
            name: (f"openai_{name}", name)
            for name in ("service_tier", "user", "safety_identifier", "store", "prompt_cache_key")
        },
        **{name: (f"openai_{name}", name) for name in ("prompt_cache_retention", "prompt_cache_options")},
        "max_tokens": ("max_tokens", "max_output_tokens"),
        "reasoning_effort": ("openai_reasoning_effort", "reasoning.effort"),
        "verbosity": ("openai_text_verbosity", "text.verbosity"),
    },
    "anthropic": {
        **{name: (name, name) for name in ("temperature", "top_p", "top_k", "max_tokens")},
        "stop": ("stop_sequences", "stop_sequences"),
        "reasoning_effort": ("thinking", "output_config.effort"),
        "parallel_tool_calls": ("parallel_tool_calls", "tool_choice.disable_parallel_tool_use"),
        "service_tier": ("service_tier", "service_tier"),
    },
    "google": {
        **{
            name: (name, f"generationConfig.{name}")
            for name in ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
        },
        "max_tokens": ("max_tokens", "generationConfig.maxOutputTokens"),
        "stop": ("stop_sequences", "generationConfig.stopSequences"),
        "reasoning_effort": ("thinking", "generationConfig.thinkingConfig.thinking_level"),
        "service_tier": ("service_tier", "serviceTier"),
    },
}
_FORMAT_PATHS = {
    "openai-responses": "text.format",
    "anthropic": "output_config.format",
    "google": "generationConfig.responseMimeType",
}
_STRUCTURAL_KEYS = ("model", "messages", "tools", "tool_choice", "response_format")
# Any other key comes from `extra_body`, and is sent unchanged.
_CHAT_PARAMETERS = {name for parameters in _PARAMETERS.values() for name in parameters} | {
    *("logit_bias", "logprobs", "top_logprobs", "prediction", "web_search_options")
}


def create_parameter_error(request: Request, name: str, reason: str = "") -> UnsupportedParameterError:
    reason = reason or "The model or API does not support it, or not with this value or these other parameters."
    message = f"{request['model']} cannot apply the parameter `{name}`. {reason} Remove it, or use a supported value."
    return UnsupportedParameterError(message, request["model"], name)


def _list_parameters(request: Request) -> list[tuple[str, str, Any]]:
    """Return each parameter's name in the request, its name in `_PARAMETERS`, and its normalized value."""
    return [
        (
            name,
            "max_tokens" if name == "max_completion_tokens" else name,
            [value] if name == "stop" and isinstance(value, str) else value,
        )
        for name, value in request.items()
        if name not in _STRUCTURAL_KEYS and value is not None
    ]


def convert_parameters(request: Request, api: str, profile: Any, prefix: SharedPrefix | None) -> dict[str, Any]:
    """Return the keyword arguments of `model_request`."""
    settings: dict[str, Any] = {}
    if api == "anthropic":
        settings = {"max_tokens": _ANTHROPIC_MAX_TOKENS, "cache": False}
        if request.keys() & {"temperature", "top_p", "top_k"}:  # API versions from 2026-10-21 reject them on any model
            settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    elif api == "openai-responses":
        settings = {"openai_store": False} | ({"openai_prompt_cache_key": prefix.key[:64]} if prefix else {})
        if profile.get("openai_supports_prompt_cache_breakpoints"):
            # The implicit mode would charge the write premium for every case's last message.
            settings["openai_prompt_cache_options"] = {"mode": "explicit"}
    for name, key, value in _list_parameters(request):
        if key in _PARAMETERS[api]:
            setting = _PARAMETERS[api][key][0]
            value = settings.get(setting, {}) | value if key == "prompt_cache_options" else value
            settings[setting] = False if (setting, value) == ("thinking", "none") else value
        elif key not in _CHAT_PARAMETERS and api != "google":
            settings.setdefault("extra_body", {})[key] = value
        elif (key, value) != ("store", False):
            raise create_parameter_error(request, name, "This API has no equivalent.")
    if "thinking" in settings and settings["thinking"] not in (
        False,
        "minimal",
        "low",
        "medium",
        "high",
        "xhigh",
        "max",
    ):
        raise create_parameter_error(request, "reasoning_effort")
    try:
        name = "tool_choice"
        if choice := request.get(name):
            settings[name] = choice if isinstance(choice, str) else [choice["function"]["name"]]
        name = "tools"
        tools = [_convert_tool(tool["function"]) for tool in request.get(name) or []]
        name = "response_format"
        output = _convert_response_format(request.get(name) or {"type": "text"})
    except KeyError, TypeError:
        raise create_parameter_error(request, name, "Its type or structure is not supported.") from None
    parameters = ModelRequestParameters(function_tools=tools, **output)
    return {"model_settings": settings, "model_request_parameters": parameters}


def _convert_tool(function: dict[str, Any]) -> ToolDefinition:
    return ToolDefinition(
        name=function["name"],
        description=function.get("description"),
        parameters_json_schema=function.get("parameters") or {"type": "object", "properties": {}},
        strict=bool(function.get("strict")),
    )


def _convert_response_format(response_format: dict[str, Any]) -> dict[str, Any]:
    if response_format["type"] == "text":
        return {}
    if response_format["type"] == "json_object":
        output = OutputObjectDefinition({"type": "object"})
        return {"output_mode": "prompted", "output_object": output, "prompted_output_template": False}
    schema = response_format["json_schema"]
    output = OutputObjectDefinition(
        schema["schema"], schema.get("name"), schema.get("description"), schema.get("strict") or None
    )
    return {"output_mode": "native", "output_object": output}


def verify_parameters(request: Request, api: str, profile: Any, body: dict[str, Any]) -> None:
    """Raise UnsupportedParameterError for the first parameter that `body` omits or alters."""
    for name, key, expected in _list_parameters(request):
        if key not in _PARAMETERS[api]:
            continue
        setting, path = _PARAMETERS[api][key]
        actual = _get_value(body, path)
        if setting == "thinking":
            budget = _get_value(body, "thinking.budget_tokens")
            budget = budget or _get_value(body, "generationConfig.thinkingConfig.thinking_budget")
            if expected == "none":
                is_applied = not (profile.get("thinking_always_enabled") or budget or actual)
            else:
                is_applied = str(actual).lower() == expected or bool(budget and expected not in ("xhigh", "max"))
        elif (api, key) == ("anthropic", "parallel_tool_calls"):
            is_applied = bool(actual) != expected
        else:
            is_applied = actual == expected or (expected == "default" and actual in ("standard", "standard_only"))
        if not is_applied:
            raise create_parameter_error(request, name)
    has_format = (request.get("response_format") or {}).get("type", "text") != "text"
    if has_format and not _get_value(body, _FORMAT_PATHS[api]):
        raise create_parameter_error(request, "response_format")
    if request.get("tool_choice") and not request.get("tools"):
        raise create_parameter_error(request, "tool_choice", "The prompt has no tools.")


def _get_value(value: Any, path: str) -> Any:
    for key in path.split("."):  # google-genai writes some keys in camel case and others in snake case
        value = value.get(key, value.get(to_camel(key))) if isinstance(value, dict) else None
    return value
