"""A target's output with its tool calls and token usage."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from .._utils import to_text, try_parse_json
from ..errors import InputError

NOT_JSON = object()
_STORED_FIELD_TYPES = [
    ("earlier", list | None),
    ("finish_reason", str | None),
    ("input_tokens", int | float | None),
    ("output_tokens", int | float | None),
    ("model", str | None),
    ("cached_input_tokens", int | float | None),
    ("cache_write_tokens", int | float | None),
    ("cost_usd", int | float | None),
    ("reasoning", dict | None),
]
_CODE_FENCE = re.compile(r"```[\w-]*\s(.*)```", re.DOTALL)


@dataclass(frozen=True)
class Reply:
    """An output with its metadata. A function target returns one to expose more than text.

    Parameters
    ----------
    text : str or JSON-like
        The output. Other values are serialized as JSON.
    tool_calls : list of dict, optional
        Each is ``{"name": ..., "arguments": ...}``.
    input_tokens, output_tokens : int, optional
        Token usage.
    finish_reason : str, optional
        As the provider reports it, such as "length".
    context : list, optional
        Retrieved documents: strings, or mappings with an ``id``.
    earlier : list of str, optional
        The outputs of earlier tool steps and turns.
    model : str, optional
        The model that a function called, which determines the price.
    cached_input_tokens, cache_write_tokens : int, optional
        The parts of `input_tokens` that were read from and written to the provider's prompt cache.
    cost_usd : float, optional
        The cost at list prices. The default is computed from the tokens.
    reasoning : dict, optional
        Fields that the provider requires in this reply's message when the conversation continues.
    """

    text: Any = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    input_tokens: int | None = None
    output_tokens: int | None = None
    finish_reason: str | None = None
    context: Any = None
    earlier: list[str] | None = None
    model: str | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    reasoning: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        calls, context = self.tool_calls or [], self.context
        if not isinstance(calls, list | tuple) or not all(isinstance(c, dict) and "name" in c for c in calls):
            raise InputError('Reply: tool_calls must be a list of {"name": ..., "arguments": {...}}.')
        if calls or context is not None:
            calls = [
                call | {"arguments": try_parse_json(text, text)} if isinstance(text, str) else call
                for call in calls
                for text in [call.get("arguments")]
            ]
            calls, context = json.loads(_replace_surrogates(to_text([calls, context])))  # also copies them
        text = "" if self.text is None else _replace_surrogates(to_text(self.text))
        vars(self).update(text=text, tool_calls=calls, context=context)

    @classmethod
    def from_dict(cls, fields: Any) -> Self:
        """Invert `to_dict`, or raise InputError."""
        if not isinstance(fields, dict) or not fields.keys() <= cls.__dataclass_fields__.keys():
            raise InputError(f"a stored reply must be a mapping with keys from {', '.join(cls.__dataclass_fields__)}")
        for name, field_type in _STORED_FIELD_TYPES:
            if not isinstance(fields.get(name), field_type):
                raise InputError(f"a stored reply has an invalid {name!r}")
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are set, as baselines and the cache store them."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        fields["tool_calls"] = self.tool_calls or None
        return {name: value for name, value in fields.items() if value is not None}

    @cached_property
    def answer(self) -> str:
        """`text` without surrounding whitespace, and without reasoning up to `</think>`."""
        _, closing_tag, remainder = self.text.partition("</think>")
        if not remainder.strip() and "<think>" not in self.text:  # an unmatched closing tag must not remove the text
            return self.text.strip()
        answer: str = (remainder if closing_tag else self.text).strip()
        return "" if not closing_tag and answer.startswith("<think>") else answer

    @property
    def all_answers(self) -> str:
        """The answers of every step and turn, joined by newlines."""
        return "\n".join([*(self.earlier or ()), self.answer])

    @cached_property
    def data(self) -> Any:
        """`answer` parsed as JSON, optionally inside one code fence; `NOT_JSON` if it is not JSON."""
        fenced = _CODE_FENCE.fullmatch(self.answer)
        return try_parse_json(fenced[1] if fenced else self.answer, NOT_JSON)

    @property
    def output(self) -> str:
        """The earlier outputs, one line per tool call, and the raw text."""
        if not self.tool_calls and not self.earlier:
            return self.text
        calls = [f"[tool call] {call['name']}({to_text(call.get('arguments', {}))})" for call in self.tool_calls]
        return "\n".join(filter(None, [*(f"[earlier] {text}" for text in self.earlier or ()), *calls, self.text]))


def _replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which a truncated output can contain and UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()
