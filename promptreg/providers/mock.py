"""The mock models named `stand-in/...`, whose outputs come from a `stand-in.yaml` file."""

import random
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import Field

from .._utils import FileReader, hash_value, suggest_choice, to_text
from .._utils.files import EXAMPLES_DIRECTORY
from .._utils.parsing import parse_yaml
from .._utils.validation import ListOf, Settings, validate
from ..core import Reply
from ..errors import ProviderError
from .base import Completion, Provider, Request, StreamSlice, estimate_input_tokens, estimate_tokens

_FILE_NAME = "stand-in.yaml"


class _Override(Settings):
    required_triggers: ListOf[str] = Field(default_factory=list, alias="with")
    without: ListOf[str] = Field(default_factory=list)
    model: str | None = None
    if_answer: dict[str, Any] = Field(default_factory=dict)
    chance: float = Field(1, ge=0, le=1)
    answer: str | dict[str, Any] | list[Any]

    def is_applicable(self, triggers: frozenset[str], model: str, output: Any) -> bool:
        fields = output if isinstance(output, dict) else {}
        has_triggers = triggers.issuperset(self.required_triggers) and triggers.isdisjoint(self.without)
        has_fields = all(fields.get(name) == value for name, value in self.if_answer.items())
        return has_triggers and has_fields and self.model in (None, model)


class _Entry(Settings):
    match: re.Pattern[str]
    answer: str | dict[str, Any] | list[Any]
    shifts: list[_Override] = Field(default_factory=list)


class _Definition(Settings):
    models: ListOf[str]
    cues: dict[str, re.Pattern[str]] = Field(default_factory=dict)
    inputs: list[_Entry]
    shifts: list[_Override] = Field(default_factory=list)


class MockProvider(Provider):
    """Outputs depend only on the request, and are seeded by the prompt's triggers, not by its exact text."""

    def __init__(self, text: str, name: str) -> None:
        self.definition = validate(_Definition, parse_yaml(text, name), name)
        self.cache_id = hash_value(text)

    async def complete(self, request: Request, samples: StreamSlice) -> Completion:
        user_text, triggers = "".join(_get_contents(request, "user")[-1:]), self.find_triggers(request)
        entry = next((entry for entry in self.definition.inputs if _has_match(entry.match, user_text)), None)
        replies: list[Reply] = []
        for index in range(samples.start, samples.start + samples.size):
            rng = random.Random(to_text([request["model"], sorted(triggers), user_text.split(), samples.stream, index]))
            reply = _create_reply(self._sample_output(entry, triggers, request["model"], rng), request["messages"])
            input_tokens = 0 if replies else estimate_input_tokens(request)
            replies.append(replace(reply, input_tokens=input_tokens, output_tokens=estimate_tokens(reply.output)))
        return Completion(replies, request["model"])

    def find_triggers(self, request: Request) -> frozenset[str]:
        prompt = "\n".join(_get_contents(request, "system") or _get_contents(request, "user"))
        return frozenset(name for name, pattern in self.definition.cues.items() if _has_match(pattern, prompt))

    def _sample_output(self, entry: _Entry | None, triggers: frozenset[str], model: str, rng: random.Random) -> Any:
        output = entry.answer if entry else ""
        for override in [*(entry.shifts if entry else []), *self.definition.shifts]:
            if override.is_applicable(triggers, model, output) and rng.random() < override.chance:
                if not isinstance(override.answer, dict):
                    output = override.answer
                elif isinstance(output, dict):
                    output = output | override.answer
        return output


def _get_contents(request: Request, role: str) -> list[str]:
    return [to_text(message.get("content")) for message in request["messages"] if message["role"] == role]


@lru_cache(maxsize=16384)
def _has_match(pattern: re.Pattern[str], text: str) -> bool:
    return bool(re.search(pattern.pattern, " ".join(text.split()), re.IGNORECASE))


def _create_reply(output: Any, messages: list[dict[str, Any]]) -> Reply:
    """Create the reply for the current step. A list `output` has one tool call or text per step of the turn."""
    if isinstance(output, list):
        turn = takewhile(lambda message: message["role"] != "user", reversed(messages))
        output = output[min(sum(message["role"] == "assistant" for message in turn), len(output) - 1)]
        if isinstance(output, dict):
            return Reply("", [{"arguments": {}, **output}], finish_reason="tool_calls")
    return Reply(output, finish_reason="stop")


_load_provider = lru_cache(maxsize=16)(MockProvider)


def find_mock_provider(model: str, directories: Iterable[Path]) -> MockProvider:
    """Load the first definition that lists `model`, from `directories` and then from the bundled examples."""
    models: dict[str, None] = {}
    for path in [*(d / _FILE_NAME for d in directories), *sorted(EXAMPLES_DIRECTORY.glob(f"data/*/{_FILE_NAME}"))]:
        if path.is_file():
            provider = _load_provider(FileReader().read_text(path), str(path))
            if model in provider.definition.models:
                return provider
            models |= dict.fromkeys(provider.definition.models)
    raise ProviderError(f"No {_FILE_NAME} next to the suite lists the model {model!r}. {suggest_choice(model, models)}")
