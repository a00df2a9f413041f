"""YAML and JSON parsing with line numbers and size limits."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy import yaml

from ..errors import InputError
from .files import FileReader

MAX_DEPTH = 64
MAX_ALIAS_CHARACTERS = 100_000_000  # total alias expansion; each value counts as at least 20

_NUMBER = re.compile(r"[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?", re.ASCII)
_KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_DEPTH_MESSAGE = f"nested more than {MAX_DEPTH} levels deep. Flatten it."


class LocatedDict(dict[str, Any]):
    """A mapping with its line number in the source file."""

    line = 0


def read_data(path: Path, reader: FileReader, *, coerce: bool = False) -> Any:
    if (path, coerce) not in reader.parse_cache:
        text, is_json = reader.read_text(path), path.suffix.lower() == ".json"
        data = parse_json(text, str(path)) if is_json else parse_yaml(text, str(path), coerce=coerce)
        reader.parse_cache[path, coerce] = data
    return reader.parse_cache[path, coerce]


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    def build_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(f"duplicate key {key!r}")
        return mapping

    try:
        data = json.loads(text, object_pairs_hook=build_mapping, parse_constant=lambda _: None)
        is_too_deep = measure_depth(data) > MAX_DEPTH
    except RecursionError:
        is_too_deep = True
    except ValueError as error:
        line, problem = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
        raise InputError(f"{name}, line {line}: not valid JSON ({problem}). Correct it.") from error
    if is_too_deep:
        raise InputError(f"{name}, line {first_line}: {_DEPTH_MESSAGE}")
    return data


def measure_depth(data: Any) -> int:
    levels, level = 0, [data]
    while level := [node for node in level if isinstance(node, dict | list)]:
        levels += 1
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
    return levels


def parse_yaml(text: str, name: str, *, coerce: bool = False) -> Any:
    """Parse YAML without implicit typing: `no`, `007`, `1.10` and dates remain strings.

    With `coerce`, every spelling of a number or a boolean is converted.
    """
    try:
        return _YamlBuilder(
            yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)), name
        ).build_document(coerce)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        location = f"{name}, line {mark.line + 1}" if mark else name
        if "nesting depth" in str(problem):  # libyaml looks ahead, and may reach its entries limit first
            raise InputError(f"{location}: {_DEPTH_MESSAGE}") from error
        raise InputError(
            f"{location}: not valid YAML ({problem or getattr(error, 'reason', '')}). "
            "Use plain spaces (no tabs or no-break spaces), and quote text that holds a colon."
        ) from error


def dump_yaml(data: Any, inline: bool = False) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    # Text such as "1e3" or "tRUE" must be quoted, or it would not be read back as text.
    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"{_NUMBER.pattern}$"), None)
    Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("(true|false|null)$", re.IGNORECASE), None)
    layout: dict[str, Any] = {"default_flow_style": True, "width": 10**9} if inline else {}
    return yaml.dump(json.loads(json.dumps(data)), Dumper=Dumper, sort_keys=False, allow_unicode=True, **layout)


def _parse_scalar(text: str, coerce: bool) -> Any:
    keyword = text.lower() if coerce else text
    if keyword in _KEYWORDS:
        return _KEYWORDS[keyword]
    if _NUMBER.fullmatch(text):
        number = int(text) if text.lstrip("+-").isdigit() else float(text)
        if coerce or repr(number) == text:
            return number
    return text


class _YamlBuilder:
    """Builds values from parser events, so that limits are enforced before any expansion."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.events, self.name = events, name
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its size and its depth
        self.size = self.alias_size = self.max_depth = 0

    def build_document(self, coerce: bool) -> Any:
        document = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._build_value(next(self.events), 0, coerce)
                if document is not None and value is not None:
                    raise self._create_error(event, "a second YAML document starts here. Remove the `---`.")
                document = document if value is None else value
        return document

    def _create_error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self.name}, line {event.start_mark.line + 1}: {problem}")

    def _check_depth(self, event: Any, level: int) -> None:
        self.max_depth = max(self.max_depth, level)
        if level > MAX_DEPTH:
            raise self._create_error(event, _DEPTH_MESSAGE)

    def _build_value(self, event: Any, level: int, coerce: bool) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._resolve_alias(event, level)
        if event.tag and not event.tag.endswith((":str", ":int", ":float", ":bool", ":null", ":map", ":seq")):
            raise self._create_error(event, f"the tag {event.tag} is not supported. Put the text in quotes.")
        previous_size, previous_max_depth, self.max_depth = self.size, self.max_depth, 0
        self._check_depth(event, level)
        self.size += max(20, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.style or (event.tag or "").endswith(":str")
            value = event.value if is_text else _parse_scalar(event.value, coerce)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._build_value(item, level + 1, coerce) for item in self._iter_children()]
        else:
            value = self._build_mapping(event, level + 1, coerce)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - previous_size, self.max_depth - level
        self.max_depth = max(self.max_depth, previous_max_depth)
        return value

    def _resolve_alias(self, event: Any, level: int) -> Any:
        if event.anchor not in self.anchors:
            raise self._create_error(event, f"*{event.anchor} is an undefined alias. If it is text, quote it.")
        value, size, levels = self.anchors[event.anchor]
        self.size, self.alias_size = self.size + size, self.alias_size + size
        if self.alias_size > MAX_ALIAS_CHARACTERS:
            raise self._create_error(event, f"aliases expand to over {MAX_ALIAS_CHARACTERS:,} characters. Use fewer.")
        self._check_depth(event, level + levels)
        return value

    def _iter_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _build_mapping(self, start: Any, level: int, coerce: bool) -> LocatedDict:
        entries: dict[str, Any] = {}
        for event in self._iter_children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self._create_error(event, "a key must be text. Quote a value that starts with `{{`.")
            if event.value in entries:
                raise self._create_error(event, f"duplicate key {event.value!r}. Keep one.")
            entries[event.value] = self._build_value(next(self.events), level, coerce or event.value == "json_schema")
        mapping, merged = LocatedDict(), entries.pop("<<", [])
        for parent in reversed(merged if isinstance(merged, list) else [merged]):
            if not isinstance(parent, dict):
                raise self._create_error(start, "`<<` merges only mappings. Reference a mapping.")
            mapping.update(parent)
        mapping.update(entries)
        mapping.line = start.start_mark.line + 1
        return mapping
