"""Importers for pydantic-evals, Inspect and OpenAI Evals, and the helpers that promptfoo's importer shares."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from .._utils import to_list, to_text, try_parse_json
from ..errors import SuiteError
from .tables import Row, to_rows

_DEFAULT_ALTERNATIVE = "write a Python function, and reference it with `python: module:function`"
_EVALUATOR_ALTERNATIVES = {
    "IsInstance": "describe the output's structure with `json_schema: FILE`",
    "MaxDuration": "write `budgets: {latency_s: SECONDS}` in suite.yaml",
    "HasMatchingSpan": "return the calls in a Reply, and write `tool_call: NAME`",
}


class UnsupportedFeatures:
    """Collects the features that cannot be imported, so that one error lists them all."""

    def __init__(self) -> None:
        self._locations: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, name: str, alternative: str | None, location: str) -> None:
        self._locations[name, alternative or _DEFAULT_ALTERNATIVE].append(location.rpartition(", ")[2])

    def raise_if_any(self, path: Path) -> None:
        descriptions = [
            f"`{name}` ({first}{f' and {len(others):,} more' if others else ''}): {alternative}."
            for (name, alternative), (first, *others) in self._locations.items()
        ]
        if descriptions:
            raise SuiteError(
                f"{path} uses unsupported features. {' '.join(descriptions)} Remove each from the file. "
                "promptreg's checks go under `checks`, in a case or in a suite.yaml whose `cases` names this file."
            )


def translate_regex(pattern: str, is_negated: bool = False, name: str = "regex") -> dict[str, Any]:
    return {"regex": rf"\A(?![\s\S]*?(?:{pattern}))" if is_negated else pattern, "name": "not_" * is_negated + name}


def translate_equals(value: Any, is_negated: bool = False) -> dict[str, Any]:
    if isinstance(value, dict | list) and not is_negated:
        return {"json_schema": {"const": value}, "name": "equals"}
    return translate_regex(rf"\A{re.escape(to_text(value).strip())}\Z", is_negated, "equals")


def translate_contains(phrases: list[str], ignore_case: bool, is_negated: bool = False) -> dict[str, Any]:
    """Match any of `phrases`. `contains` ignores case and requires all phrases, so other variants use `regex`."""
    if ignore_case and (is_negated or len(phrases) == 1):
        return {"not_contains" if is_negated else "contains": phrases}
    pattern = "|".join(map(re.escape, phrases))
    return translate_regex(f"(?i:{pattern})" if ignore_case else pattern, is_negated, "contains")


def translate_judge(rubric: Any, provider: Any) -> dict[str, Any]:
    """Keep the name of an OpenAI model. For other providers, the suite's `judge` supplies the model."""
    provider = provider.get("id") if isinstance(provider, dict) else provider
    model = re.fullmatch(r"openai:(?:chat:|responses:)?(.+)", to_text(provider))
    return {"judge": {"rubric": to_text(rubric), **({"model": model[1]} if model else {})}}


def import_sample(row: Row, expected_column: str) -> Row:
    """Convert a sample of Inspect or OpenAI Evals. Its `metadata` becomes variables."""
    values = {"expected" if title == expected_column else title: value for title, value in row.values.items()}
    metadata = values.get("metadata")
    metadata = try_parse_json(metadata, None) if isinstance(metadata, str) else metadata
    return row._replace(values=values, variables=metadata if isinstance(metadata, dict) else {})


def import_pydantic_evals(dataset: dict[str, Any], path: Path) -> list[Row]:
    unsupported, rows = UnsupportedFeatures(), []
    if dataset.get("report_evaluators"):
        unsupported.add("report_evaluators", "write `metrics` in suite.yaml", "top level")
    for location, case, *_ in to_rows(dataset["cases"], str(path)):
        evaluators = [*to_list(dataset.get("evaluators")), *to_list(case.get("evaluators"))]
        inputs, expected, checks = case.get("inputs"), case.get("expected_output"), to_list(case.get("checks"))
        uses_expected = not evaluators and not checks
        for entry in evaluators:
            name, arguments = next(iter(entry.items())) if isinstance(entry, dict) and entry else (to_text(entry), {})
            uses_expected |= name == "EqualsExpected"
            if (translated := _translate_evaluator(name, arguments)) is None:
                unsupported.add(name, _EVALUATOR_ALTERNATIVES.get(name), location)
            checks += translated or []
        variables = {**(case["metadata"] if isinstance(case.get("metadata"), dict) else {})}
        variables |= inputs if isinstance(inputs, dict) else {}
        variables |= {} if uses_expected or expected is None else {"expected_output": expected}  # for judges
        if uses_expected and isinstance(expected, list | dict):  # `expected` would accept any item, or extra fields
            checks, uses_expected = [*checks, translate_equals(expected)], False
        values = {"id": case.get("name"), "input": inputs, "expected": expected if uses_expected else None}
        rows.append(Row(location, values | {"checks": checks or None}, variables=variables))
    unsupported.raise_if_any(path)
    return rows


def _translate_evaluator(name: str, arguments: Any) -> list[Any] | None:
    """Return the equivalent checks, or None if the evaluator is unsupported."""
    key = "rubric" if name == "LLMJudge" else "value"
    options = arguments if isinstance(arguments, dict) and key in arguments else {key: arguments}
    match name, options[key]:
        case ("EqualsExpected", _) | ("IsInstance", "str"):
            return []
        case "LLMJudge", rubric:
            return [translate_judge(rubric, options.get("model"))]
        case "Equals", value:
            return [translate_equals(value)]
        case "Contains", dict(fields):
            return [{"fields": fields}]
        case "Contains", value:
            return [translate_contains([to_text(value)], ignore_case=options.get("case_sensitive") is False)]
    return None
