"""What all check factories share, and how a suite file's entries are mapped to them."""

import inspect
import re
import unicodedata
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

from pydantic import create_model

from .. import checks
from .._utils import FileReader, normalize_key, suggest_choice, to_list, to_text, truncate, try_parse_json
from .._utils.parsing import read_data
from .._utils.serialization import select_variables
from .._utils.validation import Settings, validate
from ..core import Check, CheckContext, CheckResult, Reply
from ..errors import InputError, SuiteError, raise_errors_as
lazy from .imported import import_check_function

type CheckTemplate = Check | Callable[[Mapping[str, Any]], Check]  # the function takes a case's variables

_PLACEHOLDER = re.compile(r"\{\{\s*([\w ]+?)\s*\}\}")
_LITERAL_BRACE_CHECKS = ("regex", "json_schema", "judge")
_MAPPING_VALUE_CHECKS = ("json_schema", "fields", "tool_call")
_PASSED = CheckResult(True, 1.0)
_COMMON_PARAMETERS = [
    inspect.Parameter("name", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None),
    inspect.Parameter("critical", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=bool),
]
_COMMON_DOCSTRING = """

Other Parameters
----------------
name : str, optional
    The name in reports and in the ``check.<name>`` column. The default is the function's name.
critical : bool, default False
    Whether a regression of this check blocks in the gate tier too.
"""


def check_factory(function: Callable[..., Check]) -> Callable[..., Check]:
    """Add `name` and `critical` to a factory, and validate its arguments, other than `**`, against its annotations."""
    parameters = [*inspect.signature(function).parameters.values(), *_COMMON_PARAMETERS]
    signature = inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind), return_annotation=Check)
    named = {parameter.name: parameter for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}

    @cache
    def build_model() -> type[Settings]:
        fields: dict[str, Any] = {}
        for name, parameter in named.items():
            # The factory validates phrases, lists and schemas itself, with more specific messages.
            annotation = Any if re.search("Sequence|PathLike", str(parameter.annotation)) else parameter.annotation
            fields[name] = annotation, ... if parameter.default is parameter.empty else parameter.default
        with warnings.catch_warnings(action="ignore"):  # `schema` shadows a pydantic method
            return create_model(function.__name__, __base__=Settings, **fields)

    @wraps(function)
    @raise_errors_as(SuiteError)
    def wrapper(*args: Any, **kwargs: Any) -> Check:
        extra = {key: kwargs.pop(key) for key in list(kwargs) if len(named) < len(parameters) and key not in named}
        model = validate(build_model(), signature.bind_partial(*args).arguments | kwargs, function.__name__)
        arguments = {name: getattr(model, name) for name in model.model_fields_set}
        name, critical = arguments.pop("name", None), arguments.pop("critical", False)
        check = function(**arguments, **extra)
        return replace(check, name=name or check.name, critical=critical) if name or critical else check

    vars(wrapper)["__signature__"] = signature
    wrapper.__doc__ = (function.__doc__ or "").rstrip() + _COMMON_DOCSTRING
    return wrapper


def build_binary_check(spec: dict[str, Any], find_failure: Callable[[Reply, CheckContext], str | None]) -> Check:
    """Build a check, named after the first key of `spec`, that fails if `find_failure` returns a reason."""

    def evaluate(reply: Reply, context: CheckContext) -> CheckResult:
        return _PASSED if (reason := find_failure(reply, context)) is None else CheckResult(False, 0.0, reason)

    return Check(next(iter(spec)), spec, evaluate)


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def quote_value(value: Any) -> str:
    text = truncate(to_text(value), 120)
    return f'"{text}"' if isinstance(value, str) else text


def fill_placeholders(value: Any, resolve: Callable[[re.Match[str]], Any], skip_mappings: bool = False) -> Any:
    """Replace each `{{ name }}` in `value`. A string that is exactly one placeholder takes the resolved type."""
    if isinstance(value, dict) and not skip_mappings:
        return {key: fill_placeholders(item, resolve) for key, item in value.items()}
    if isinstance(value, list):
        return [fill_placeholders(item, resolve, skip_mappings) for item in value]
    if not isinstance(value, str):
        return value
    full_match = _PLACEHOLDER.fullmatch(value)
    return resolve(full_match) if full_match else _PLACEHOLDER.sub(lambda match: to_text(resolve(match)), value)


def parse_checks(
    raw: Any, location: str, directory: Path, reader: FileReader, judge_defaults: Mapping[str, Any]
) -> list[CheckTemplate]:
    """Parse the value of `checks`. An entry that references a case's columns is deferred."""

    def parse_entry(entry: Any, number: int, variables: Mapping[str, Any] | None = None) -> Check:
        try:
            filled = entry if variables is None else fill_placeholders(entry, partial(_resolve_column, variables))
            return _build_check(filled, directory, reader, judge_defaults)
        except InputError as error:
            raise SuiteError(f"{location}, check {number}: {error}") from error

    return [
        partial(parse_entry, entry, number) if _has_placeholders(entry) else parse_entry(entry, number)
        for number, entry in enumerate(to_list(raw), 1)
    ]


def _has_placeholders(entry: Any) -> bool:
    is_template = isinstance(entry, dict) and not any(normalize_key(key) in _LITERAL_BRACE_CHECKS for key in entry)
    return is_template and bool(_PLACEHOLDER.search(to_text(entry)))


def _resolve_column(variables: Mapping[str, Any], match: re.Match[str]) -> Any:
    for value in select_variables(variables, [match[1]]).values():
        return try_parse_json(value, value) if isinstance(value, str) and value.lstrip().startswith("[") else value
    raise SuiteError(f"the case has no column {match[1]!r}. {suggest_choice(match[1], variables)}")


def _build_check(entry: Any, directory: Path, reader: FileReader, judge_defaults: Mapping[str, Any]) -> Check:
    if isinstance(entry, Check):
        return entry
    if callable(entry):
        return checks.python(entry)
    if not isinstance(entry, dict):
        raise SuiteError(f"a check must be a mapping such as `contains: refund`, got {quote_value(entry)}")
    options = {normalize_key(key): value for key, value in entry.items()}
    check_types = [key for key in options if key in checks.__all__]
    if not check_types:
        unknown = next((key for key in options if key not in ("name", "critical")), "")
        raise SuiteError(f"unknown check {unknown!r}. {suggest_choice(unknown, checks.__all__)}")
    if len(check_types) > 1:
        raise SuiteError(f"a list item must contain one check, got {len(check_types)}. Use one item per check.")
    [check_type] = check_types
    factory, value = getattr(checks, check_type), options.pop(check_type)
    if check_type == "json_schema" and isinstance(value, str):
        value = read_data(directory / value, reader, coerce=True)
    if check_type == "python" and isinstance(value, str):
        value = import_check_function(value, directory, reader)
    if isinstance(value, dict) and check_type not in _MAPPING_VALUE_CHECKS:  # the options are nested
        options |= {normalize_key(key): item for key, item in value.items()}
    else:
        options[next(iter(inspect.signature(factory).parameters))] = value
    if check_type == "judge":
        defaults = {normalize_key(key): item for key, item in judge_defaults.items()}
        if "base_url" in options:  # an API key must not be sent to another endpoint
            defaults.pop("api_key_env", None)
        if not (options := defaults | options).get("model"):
            raise SuiteError("judge: model is required. Add it, or `judge: {model: NAME}` in suite.yaml.")
    return factory(**options)
