"""Checks on tool calls, and fixtures that supply tool results."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from .._utils import format_list, to_list, to_text
from .._utils.validation import Settings, validate
from ..core import Check, CheckContext, CheckError, Reply
from ..errors import SuiteError
from .expected import find_mismatches
from .factory import build_binary_check, check_factory, quote_value
from .structure import build_validator, find_schema_violation
lazy from .text import parse_phrases


class CallPattern(Settings):
    """A tool name and the subset of arguments that a call must match."""

    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)

    def find_mismatches(self, call: dict[str, Any]) -> list[str]:
        actual = call.get("arguments", {})
        if not isinstance(actual, dict):
            return ["the arguments are not a JSON object"]
        list_keys = [key for key, value in self.arguments.items() if isinstance(value, list)]
        type_errors = [f"{key} is not a list" for key in list_keys if not isinstance(actual.get(key, []), list)]
        return find_mismatches(self.arguments, actual) or type_errors

    def matches(self, call: dict[str, Any]) -> bool:
        return call["name"] == self.name and not self.find_mismatches(call)


class Fixture(CallPattern):
    result: Any = None


def parse_fixtures(raw: Any, location: str) -> list[Fixture]:
    """Parse `tool: result` pairs, or a list of `{name, arguments, result}`."""
    if isinstance(raw, dict) and not {"name", "result"} <= raw.keys():
        raw = [{"name": name, "result": result} for name, result in raw.items()]
    return [validate(Fixture, entry, f"{location}, fixture {number}") for number, entry in enumerate(to_list(raw), 1)]


@check_factory
def tool_call(calls: str | dict[str, Any] | Sequence[str | dict[str, Any]], *, only: bool = False) -> Check:
    """Require `calls` in order, each a tool name or ``{name, arguments}``. With `only`, forbid other calls."""
    entries = [{"name": call} if isinstance(call, str) else call for call in to_list(calls)]
    if not (patterns := [validate(CallPattern, entry, "tool_call") for entry in entries]):
        raise SuiteError("tool_call: at least one tool is required. To forbid all calls, use `no_tool_call: true`.")

    def find_failure(reply: Reply, context: CheckContext) -> str | None:
        for call in reply.tool_calls:
            if violation := _find_argument_violation(call, context.tool_schemas.get(call["name"])):
                return f"{call['name']} has invalid arguments: {violation}"
        names, remaining = [call["name"] for call in reply.tool_calls], iter(reply.tool_calls)
        for index, pattern in enumerate(patterns):
            if any(map(pattern.matches, remaining)):
                continue
            if any(map(pattern.matches, reply.tool_calls)):
                return f"{pattern.name} was not called after {patterns[index - 1].name}"
            if pattern.name in names:
                mismatches = pattern.find_mismatches(reply.tool_calls[names.index(pattern.name)])
                return f"{pattern.name}: {', '.join(mismatches)}"
            return f"{pattern.name} was not called; called {format_list(names) or 'no tool'}"
        return _format_extra_calls(reply, patterns) if only and len(names) > len(patterns) else None

    return build_binary_check({"tool_call": [pattern.model_dump() for pattern in patterns], "only": only}, find_failure)


@check_factory
def no_tool_call(tools: bool | str | Sequence[str] = True) -> Check:
    """Forbid calls to the named `tools`, or to any tool if `tools` is True."""
    if tools is False:
        raise SuiteError("no_tool_call: tools must be true or the names of the forbidden tools, got false")
    forbidden = None if tools is True else parse_phrases(tools)

    def find_failure(reply: Reply, _: CheckContext) -> str | None:
        names = [call["name"] for call in reply.tool_calls if forbidden is None or call["name"] in forbidden]
        return f"called {format_list(names)}" if names else None

    return build_binary_check({"no_tool_call": forbidden}, find_failure)


def _format_extra_calls(reply: Reply, patterns: list[CallPattern]) -> str:
    calls = list(reply.tool_calls)
    for pattern in patterns:
        calls.remove(next(filter(pattern.matches, calls), calls[0]))
    descriptions = [f"{call['name']}({quote_value(call.get('arguments', {}))})" for call in calls]
    return f"unexpected calls: {format_list(descriptions, 3)}"


def _find_argument_violation(call: dict[str, Any], schema: Any) -> str | None:
    """Validate the arguments. An undeclared key is invalid unless `schema` allows additional properties."""
    if not schema or not isinstance(call.get("arguments"), dict):
        return None
    try:
        validator = build_validator(to_text({"additionalProperties": "properties" not in schema, **schema}))
    except SuiteError as error:
        raise CheckError(f"{type(error).__name__}: {error}") from error
    return find_schema_violation(validator, call["arguments"])
