"""The importer for promptfoo: a config, a list of tests, or a table with `__expected` columns."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from .._utils import FileReader, get_field, normalize_key, to_list, to_text, try_parse_json
from .._utils.parsing import read_data
from ..checks.factory import fill_placeholders
from ..errors import SuiteError
from .importers import UnsupportedFeatures, translate_contains, translate_equals, translate_judge, translate_regex
from .tables import DOCUMENT_SUFFIXES, Row, read_rows, to_rows

_USE_JUDGE = "write a rubric: `judge: {rubric: ..., model: NAME}`"
_USE_TOOLS = "write `tool_call: {name: ..., arguments: {...}}`"
_USE_SIMILAR = "write `similar: TEXT`, which measures word overlap, or a `judge`"
_USE_ONE_FORMAT = "promptfoo ignores it. Write `__expected`, `__metadata:tier` or `vars`, or only promptreg's columns"
_ALTERNATIVES = {
    "latency": "write `budgets: {latency_s: SECONDS}` in suite.yaml",
    "cost": "write `budgets: {cost: AMOUNT}` and `prices` in suite.yaml",
    "threshold": "every check must pass, so keep only the required ones",
    "weight: 0": "report the value under `metrics` in suite.yaml",
    "rubricPrompt": "put its instructions in the rubric",
    "providerOutput": "return that output from a function target",
    **dict.fromkeys(["prefix", "suffix"], "put its text in the prompt"),
    "scenarios": "list the tests individually",
    "assert-set": "list its assertions individually",
    **dict.fromkeys(["similar", "levenshtein", "rouge-n", "bleu", "gleu", "meteor"], _USE_SIMILAR),
    **dict.fromkeys(["is-valid-openai-tools-call", "is-valid-openai-function-call", "tool-call-f1"], _USE_TOOLS),
    **dict.fromkeys(["factuality", "g-eval", "answer-relevance", "select-best", "moderation"], _USE_JUDGE),
    **dict.fromkeys(["classifier", "model-graded-closedqa", "model-graded-factuality", "not-llm-rubric"], _USE_JUDGE),
    **dict.fromkeys(["context-faithfulness", "context-recall", "context-relevance"], _USE_JUDGE),
}
_TYPE_ALIASES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric", "file": "python"}
_ASSERTION_TYPE = re.compile(
    r"(?:not-)?(?:equals|i?contains(?:-[a-z]+)?|starts-with|regex|is-[a-z-]+|llm-rubric|javascript|python|ruby|webhook"
    rf"|word-count|perplexity(?:-score)?|finish-reason|{'|'.join([*_ALTERNATIVES, *_TYPE_ALIASES])})"
)
_UNSUPPORTED_OPTIONS = (
    "transform", "postprocess", "transformVars", "prefix", "suffix", "assertScoringFunction", "rubricPrompt",
    "providerOutput",
)  # fmt: skip
_METADATA_COLUMNS = ("kind", "tier", "tags", "group", "checks")


def import_config(config: dict[str, Any], path: Path, reader: FileReader) -> list[Row]:
    tests = []
    for entry in to_list(config["tests"]):
        if isinstance(entry, str):
            tests += read_rows(path.parent / entry.removeprefix("file://"), reader, ())
        else:
            tests += to_rows([entry], str(path))
    return Importer(config, path, reader).convert_tests(tests)


class Importer:
    """Converts promptfoo tests to rows. An unsupported feature is an error; it is never skipped or executed."""

    def __init__(self, config: dict[str, Any], path: Path, reader: FileReader) -> None:
        self._config, self._path, self._reader, self._unsupported = config, path, reader, UnsupportedFeatures()
        self._default_test = self._resolve_mapping(config.get("defaultTest"), str(path))
        if config.get("scenarios"):
            self._reject_feature("scenarios", "top level")

    def convert_tests(self, tests: list[Row]) -> list[Row]:
        rows = list(map(self._convert_test, tests))
        self._unsupported.raise_if_any(self._path)
        id_counts = Counter(to_text(row.values["id"]) for row in rows)
        for row in rows:
            if id_counts[to_text(row.values["id"])] > 1:  # descriptions need not be unique
                row.values["id"] = None
        return rows

    def _reject_feature(self, name: str, location: str) -> None:
        self._unsupported.add(name, _ALTERNATIVES.get(name, _ALTERNATIVES.get(name.removeprefix("not-"))), location)

    def _resolve_file(self, value: Any) -> Any:
        """Replace a `file://` reference to data or text with the file's content."""
        if not (isinstance(value, str) and value.startswith("file://")):
            return value
        path = self._path.parent / value.removeprefix("file://")
        if path.suffix.lower() in DOCUMENT_SUFFIXES:
            return read_data(path, self._reader)
        if path.suffix.lower() in (".txt", ".md"):
            return self._reader.read_text(path).strip()
        self._reject_feature(value, "a value")
        return value

    def _resolve_mapping(self, value: Any, location: str) -> dict[str, Any]:
        if isinstance(value, dict) and "$ref" in value:
            try:
                value = get_field(self._config, to_text(value["$ref"]).removeprefix("#/").replace("/", "."))
            except LookupError as error:
                raise SuiteError(f"{location}: $ref {value['$ref']} is not defined in this file. Inline it.") from error
        if not isinstance(value := self._resolve_file(value) or {}, dict):
            raise SuiteError(f"{location}: expected `key: value` pairs, got {to_text(value)[:60]}")
        return value

    def _convert_test(self, row: Row) -> Row:
        location, is_tabular = row.location, not {"vars", "assert"} & row.values.keys()
        test = _parse_table_row(row) if is_tabular else row.values
        variables, options, metadata = (
            self._resolve_mapping(self._default_test.get(key), location)
            | self._resolve_mapping(test.get(key), location)
            for key in ("vars", "options", "metadata")
        )
        variables = {key: self._resolve_file(value) for key, value in variables.items()}
        for key in (*_UNSUPPORTED_OPTIONS, "threshold"):
            if (self._default_test | test | options).get(key) not in (None, ""):
                self._reject_feature(key, location)
        for key in map(normalize_key, [*test, *(variables if is_tabular else ())]):
            if key.partition(".")[0] in (("expected", "tier") if is_tabular else ("input", "expected", "id")):
                self._unsupported.add(key, _USE_ONE_FORMAT, location)
        values = {key: value for key, value in (metadata | test).items() if key in _METADATA_COLUMNS}
        values |= {"id": test.get("description"), "input": variables.pop("input", None)}
        checks = to_list(values.get("checks"))
        for entry in [*to_list(self._default_test.get("assert")), *to_list(test.get("assert"))]:
            assertion = {"provider": options.get("provider")} | self._resolve_mapping(entry, location)
            assertion_type = to_text(assertion.get("type"))
            value = _fill_variables(self._resolve_file(assertion.get("value")), {**variables, "input": values["input"]})
            unsupported_option = next((key for key in _UNSUPPORTED_OPTIONS if assertion.get(key)), None)
            if unsupported_option or assertion.get("weight") == 0:
                self._reject_feature(unsupported_option or "weight: 0", location)
            elif assertion_type == "equals" and "expected" not in values and isinstance(value, str | int | float):
                values["expected"] = value
            elif translated := _translate_assertion(assertion_type, value, assertion):
                checks += translated
            else:
                self._reject_feature(assertion_type, location)
        return Row(location, values | {"checks": checks or None}, variables=variables)


def _fill_variables(value: Any, variables: dict[str, Any]) -> Any:
    """Fill placeholders as text. One for a list or an unknown name remains, which makes the assertion unsupported."""
    scalars = {name: item for name, item in variables.items() if not isinstance(item, list) and " " not in name}
    return fill_placeholders(value, lambda match: to_text(scalars.get(match[1], match[0])), skip_mappings=True)


def _translate_assertion(assertion_type: str, value: Any, assertion: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the equivalent checks, or an empty list if the assertion is unsupported."""
    is_negated, name = assertion_type.startswith("not-"), assertion_type.removeprefix("not-")
    if name == "is-refusal":
        return [{"refusal": not is_negated}]
    if assertion_type == "is-json":
        return [{"json_schema": value or {}, "name": "is_json"}]
    if value in (None, "", []) or (not isinstance(value, dict) and re.search(r"\{[{%]", to_text(value))):
        return []
    if match := re.fullmatch(r"(i?)contains(-any|-all)?", name):
        parts = [part.strip() for part in value.split(",")] if match[2] and isinstance(value, str) else to_list(value)
        groups = [[to_text(part)] for part in parts] if match[2] == "-all" else [list(map(to_text, parts))]
        checks = [translate_contains(phrases, bool(match[1]), is_negated) for phrases in groups]
        return [] if is_negated and len(checks) > 1 else checks
    if assertion_type == "llm-rubric":
        check = translate_judge(value, assertion.get("provider"))
        check["judge"] |= {"scale": [0, 1], "pass_mark": assertion["threshold"]} if "threshold" in assertion else {}
        return [check]
    if name == "starts-with":
        return [translate_regex(rf"\A{re.escape(to_text(value))}", is_negated, "starts_with")]
    if name == "regex":
        return [translate_regex(to_text(value), is_negated)]
    return [translate_equals(value, is_negated)] if name == "equals" else []


def _parse_table_row(row: Row) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}}
    for title, cell in row.values.items():
        name = normalize_key(title)
        if not name.startswith("__"):
            test["vars"][title] = cell
        elif cell is None or not to_text(cell).strip():
            continue
        elif name.startswith("__expected"):
            test["assert"].append(_parse_assertion(to_text(cell).strip()))
        elif name.startswith("__metadata:"):
            test["metadata"][name.partition(":")[2].removesuffix("[]")] = cell
        else:
            test[name[2:]] = cell
    return test


def _parse_assertion(cell: str) -> dict[str, Any]:
    match = re.fullmatch(r"([a-z-]+)(?:\(([\d.]+)\))?(?::(.*))?", cell, re.DOTALL)
    # A single word, such as "contains" or "cost", is more likely an expected label.
    if not match or not _ASSERTION_TYPE.fullmatch(match[1]) or not (match[2] or match[3] or "-" in match[1]):
        return {"type": "equals", "value": cell}
    name, value = _TYPE_ALIASES.get(match[1], match[1]), (match[3] or "").strip()
    threshold = {"threshold": try_parse_json(match[2], match[2])} if match[2] else {}
    return {"type": name, "value": try_parse_json(value, value) if name == "is-json" else value, **threshold}
