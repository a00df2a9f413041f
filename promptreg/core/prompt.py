"""A prompt: its text, model, parameters and tools, and its file format."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from .._utils import FileHashes, FileReader, PathLike, format_list, hash_value, normalize_key, truncate, write_text
from .._utils.parsing import dump_yaml, parse_yaml, read_data
from .._utils.secrets import is_api_key
from .._utils.serialization import select_variables
from .._utils.validation import Settings, validate
from ..errors import InputError
lazy from .._utils import html
lazy from .._utils.git import GitReader
lazy from .._utils.jinja import Template

MOCK_MODEL_NOTICE = "Simulated outputs from a mock model, not a real one."

_OPENING_DELIMITER = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
_DELIMITER = re.compile(r"^---[ \t]*$\n*", re.MULTILINE)
_ROLE = re.compile(r"^(system|user|assistant):[ \t]*$", re.MULTILINE)
_LENIENT_ROLE = re.compile(r"^(?:#+ *)?(system|user|assistant):[ \t]*$", re.MULTILINE | re.IGNORECASE)
_ROLE_KEY = re.compile(r"""(?:^|[-{,])\s*["']?role["']?\s*:""", re.MULTILINE)
_TEMPLATE_SYNTAX = re.compile(r"\{\{|\{%|\{# ")
_VENDORS = {"openai-responses": "openai", "anthropic": "anthropic", "google": "google"}  # by model prefix
_NON_PARAMETER_KEYS = {"model", "tools", "base_url", "api_key_env", "extra_body", "meta"}


def _find_instructions_end(role: str | None, template: Template) -> int:
    """Return the end of the leading lines that hold no statement and, unless in a system message, no variable."""
    is_system = role == "system" or (role is None and "input" not in template.variables)
    tag = re.search(r"\{%" if is_system else r"\{[{%]", template.text)
    return max(0, template.text.rfind("\n", 0, tag.start())) if tag else len(template.text)


def split_vendor(model: str) -> tuple[str | None, str]:
    """Return the vendor that a native API prefix selects, or None, and the model's name without that prefix."""
    prefix, colon, name = model.partition(":")
    return (_VENDORS[prefix], name) if colon and prefix in _VENDORS else (None, model)


def _get_vendor(model: object) -> str:
    return split_vendor(str(model))[0] or "openai"


def is_mock_model(model: object) -> bool:
    return str(model).startswith("stand-in/")


# The field order determines prompt hashes and cache keys.
class _FrontMatter(Settings):
    model: str | None = None
    base_url: str | None = Field(None, pattern=r"^https?://")
    api_key_env: str | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    seed: int | None = None
    stop: Any = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: dict[str, float] | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    response_format: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    prediction: dict[str, Any] | None = None
    web_search_options: dict[str, Any] | None = None
    prompt_cache_key: str | None = None
    prompt_cache_options: dict[str, Any] | None = None
    prompt_cache_retention: str | None = None
    service_tier: str | None = None
    safety_identifier: str | None = None
    user: str | None = None
    store: bool | None = None
    metadata: dict[str, Any] | None = None
    extra_body: dict[str, Any] | None = None
    meta: Any = None

    @field_validator("extra_body")
    @classmethod
    def _reject_reserved_keys(cls, body: dict[str, Any]) -> dict[str, Any]:
        if reserved_keys := body.keys() & {"model", "messages", "n", "stream"}:
            raise ValueError(f"{min(reserved_keys)!r} is set by promptreg. Remove it.")
        return body

    @field_validator("api_key_env", mode="before")
    @classmethod
    def _validate_variable_name(cls, name: Any) -> Any:
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name)) or is_api_key(str(name)):
            raise ValueError("must be the name of an environment variable, not the key itself.")
        return name


class Prompt:
    """Prompt text with a model, request parameters and tools.

    Parameters
    ----------
    text : str
        The message template. A line that contains only ``system:``, ``user:`` or ``assistant:`` starts a message.
    **settings
        The keys of a prompt file's front matter, such as ``model``, ``temperature`` and ``tools``.
    """

    def __init__(self, text: str, **settings: Any) -> None:
        self._initialize(text, settings, "the prompt", 1)

    def _initialize(self, text: str, settings: Any, name: str, first_line: int | None) -> None:
        if not isinstance(text, str):
            raise InputError(f"{name}: text must be a string, got {type(text).__name__}. For a file, use Prompt.load.")
        validated = validate(_FrontMatter, settings, name).model_dump(exclude_none=True)
        self._settings = json.loads(json.dumps(validated, default=str))
        # Line endings are normalized as when a file is read, so that saving preserves the hash.
        self._text = text if first_line is None else re.sub(r"\r\n?", "\n", text).strip("\n")
        self._messages = [] if first_line is None else _split_messages(self._text, name, first_line)
        self.name = name
        self.sources: FileHashes = {}

    @classmethod
    def _create(cls, text: str, settings: Any, name: str, first_line: int | None = None) -> Self:
        """Create a prompt named `name` in errors. Without `first_line`, `text` is literal, not a template."""
        prompt = cls.__new__(cls)
        prompt._initialize(text, settings, name, first_line)
        return prompt

    @classmethod
    def load(cls, path: PathLike, *, ref: str | None = None) -> Prompt:
        """Read a text or Markdown file with optional YAML front matter.

        Parameters
        ----------
        path : str or Path
        ref : str, optional
            A git ref at which to read the file.
        """
        if ref is None:
            return read_prompt(Path(path), FileReader())
        prompt = read_prompt(Path(path), GitReader(ref, Path(path)))
        prompt.name, prompt.sources = f"{Path(path).name} at {ref}", {}
        return prompt

    @property
    def text(self) -> str:
        return self._text

    @property
    def model(self) -> str | None:
        return self._settings.get("model")

    @property
    def settings(self) -> dict[str, Any]:
        """A copy of the front matter."""
        return dict(self._settings)

    @property
    def tools(self) -> list[dict[str, Any]]:
        return list(self._settings.get("tools", []))

    @property
    def parameters(self) -> dict[str, Any]:
        """The request fields other than `model`, `messages` and `tools`."""
        parameters = {key: value for key, value in self._settings.items() if key not in _NON_PARAMETER_KEYS}
        return parameters | self._settings.get("extra_body", {})

    @property
    def hashes(self) -> dict[str, str]:
        model = [self.model, self._settings.get("base_url")]
        parts = {"text": self.text, "model": model, "parameters": self.parameters, "tools": self.tools}
        return {name: hash_value(part) for name, part in parts.items()}

    @cached_property
    def hash(self) -> str:
        return hash_value(self.hashes)

    def replace(self, **changes: Any) -> Prompt:
        """Return a copy with another `text`, `model` or parameter. A value of None unsets a parameter."""
        if "base_url" not in self._settings and _get_vendor(changes.get("model", self.model)) != _get_vendor(
            self.model
        ):
            settings = self._settings | {"api_key_env": None}  # the key belongs to another company's endpoint
        else:
            settings = self._settings
        prompt = Prompt(**{"text": self.text, **settings, **changes})
        if changes.keys() <= {"model"}:  # equivalent to "path@model"
            prompt.name, prompt.sources, prompt._messages = self.name, self.sources, self._messages
        return prompt

    def rewrite_instructions(self, rewrite: Callable[[str], str]) -> Prompt:
        """Return a control whose first system message, or else first message, is rewritten; self if unchanged."""
        index = next((i for i, (role, _) in enumerate(self._messages) if role in (None, "system")), 0)
        for role, body in self._messages[index : index + 1]:
            source, end = (
                (body, len(body)) if isinstance(body, str) else (body.text, _find_instructions_end(role, body))
            )
            if end and (text := rewrite(source[:end]) + source[end:]) != source:
                control = Prompt._create(self.text.replace(source, text, 1), self._settings, self.name)
                control._messages, control.sources = list(self._messages), self.sources
                control._messages[index] = role, text if isinstance(body, str) else Template(text, self.name, 1)
                return control
        return self

    def save(self, path: PathLike) -> Path:
        """Write the prompt to `path` as one file. Gate that path, so that `verify` can check it."""
        return write_text(path, str(self))

    def build_request(self, input: Any, variables: Mapping[str, Any], location: str) -> dict[str, Any]:
        """Return the chat request for one case, which `location` names in errors."""
        values = dict(variables) if input is None else {"input": input, **variables}
        names = {name for _, body in self._messages if not isinstance(body, str) for name in body.variables}
        is_input_inline = input is None or "input" in map(normalize_key, names)
        default_role = "user" if is_input_inline and len(self._messages) == 1 else "system"
        messages = [
            {"role": role or default_role, "content": body if isinstance(body, str) else body.render(values, location)}
            for role, body in self._messages
        ]
        if not is_input_inline:
            messages += input if isinstance(input, list) else [{"role": "user", "content": input}]
        if input is None and not select_variables(variables, names):
            raise InputError(
                f"{location}: it has no `input`, and {self.name} uses none of its columns ({format_list(variables)}). "
                "Name its column `input`, or put {{ column }} in the prompt."
            )
        tools = {"tools": self.tools} if self.tools else {}
        return {"model": self.model, "messages": messages, **tools, **self.parameters}

    def __str__(self) -> str:
        is_ambiguous = not self.text.strip() or _OPENING_DELIMITER.match(self.text) or _count_prompts(self.text) > 1
        front_matter = f"---\n{dump_yaml(self._settings)}---\n" if self._settings or is_ambiguous else ""
        return f"{front_matter}{self.text}\n"

    def __repr__(self) -> str:
        return f"<Prompt {self.name}@{self.model}, {len(self.text):,} characters>"

    def _repr_html_(self) -> str:
        title = html.render_paragraph(f"Prompt: {self.name}, {len(self.text):,} characters, hash {self.hash[:8]}", True)
        return html.wrap_fragment(f"{title}<pre>{html.render_code(truncate(str(self), 20_000))}</pre>")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prompt) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


def read_prompt(path: Path, reader: FileReader) -> Prompt:
    text, body_offset = reader.read_text(path), 0
    settings: Any = {}
    if opening := _OPENING_DELIMITER.match(text):
        closing = _DELIMITER.search(text, opening.end())
        if not closing:
            raise InputError(f"{path}: the front matter is not closed. End it with a line of `---`.")
        settings, body_offset = parse_yaml(text[: closing.start()], str(path), coerce=True) or {}, closing.end()
    elif not text.strip():
        raise InputError(f"{path} is empty. Write the prompt in it, or `{{{{ input }}}}` to send only the input.")
    elif path.suffix.lower() == ".txt" and _count_prompts(text) > 1:
        raise InputError(
            f"{path} appears to contain {_count_prompts(text)} prompts separated by `---`. Save each in its own file. "
            "If it is one prompt, use the extension .md or add front matter."
        )
    elif path.suffix.lower() in (".json", ".yaml", ".yml") and _ROLE_KEY.search(text):
        raise InputError(
            f"{path} contains chat messages as data, which would be sent as one text. "
            "Write them in a .md file, each under a line of `system:`, `user:` or `assistant:`."
        )
    for key in settings if isinstance(settings, dict) else []:
        if normalize_key(key) in ("tools", "response_format") and isinstance(settings[key], str):
            settings[key] = read_data(path.parent / settings[key], reader, coerce=True)
    prompt = Prompt._create(text[body_offset:], settings, str(path), text.count("\n", 0, body_offset) + 1)
    prompt.sources = reader.sources
    return prompt


def _count_prompts(text: str) -> int:
    """Count the parts between `---` lines if they all use a common variable, as promptfoo's prompt files do."""
    variables = [set(re.findall(r"\{\{-?\s*(\w+)", part)) for part in _DELIMITER.split(text) if part.strip()]
    return len(variables) if variables and set.intersection(*variables) else 1


def _split_messages(text: str, name: str, line: int) -> list[tuple[str | None, Template | str]]:
    """Split at role lines before rendering, so that a case's text cannot start a message."""
    # "User:" may be part of an example, so other spellings apply only if the prompt starts with one.
    parts = (_LENIENT_ROLE if _LENIENT_ROLE.match(text.lstrip()) else _ROLE).split(text)
    messages = []
    for role, part in zip([None, *parts[1::2]], parts[::2], strict=True):
        lines = part.split("\n")
        if indices := [index for index, content in enumerate(lines) if content.strip()]:
            body = "\n".join(lines[indices[0] : indices[-1] + 1])
            is_template = _TEMPLATE_SYNTAX.search(body)
            messages.append((role and role.lower(), Template(body, name, line + indices[0]) if is_template else body))
        line += part.count("\n")
    return messages
