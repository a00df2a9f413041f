"""Checks on JSON fields, numbers and schemas."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

lazy import jsonschema
lazy from referencing import Registry

from .._utils import FileReader, PathLike, get_field, to_text, truncate, try_parse_json
from .._utils.parsing import read_data
from ..core import Check, CheckContext, CheckError, Reply
from ..errors import SuiteError
from .expected import build_expected_check, find_json_error
from .factory import build_binary_check, check_factory, quote_value

_NUMBER = re.compile(r"(?<![\w.])[-−]?[$£€]?(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?")


@check_factory
def fields(wanted: dict[str, Any]) -> Check:
    """Require a JSON output with the values in `wanted`, whose keys are dotted paths."""
    if not wanted:
        raise SuiteError("fields: at least one `field: value` pair is required")
    return build_expected_check(wanted, "fields")


@check_factory
def number(value: float, *, tolerance: float | str = 0, field: str | None = None) -> Check:
    """Require the last number in the output, or in its JSON `field`, to be `value` ± `tolerance` (0.5 or "1%")."""
    try:
        amount = abs(float(str(tolerance).removesuffix("%")))
    except ValueError as error:
        raise SuiteError(f"number: tolerance must be a number or a percentage, got {tolerance!r}") from error
    max_error = (abs(value) * amount / 100 if str(tolerance).endswith("%") else amount) + 1e-12 * abs(value)

    def find_failure(reply: Reply, _: CheckContext) -> str | None:
        try:
            numbers = _NUMBER.findall(to_text(get_field(reply.data, field)) if field else reply.answer)
        except LookupError:
            return find_json_error(reply) or f"{field} is missing"
        if not numbers:
            return "no number found"
        actual = float(re.sub("[,$£€]", "", numbers[-1]).replace("−", "-"))
        return None if abs(actual - value) <= max_error else f"expected {value:.12g} ± {tolerance}, got {numbers[-1]}"

    return build_binary_check({"number": value, "tolerance": tolerance, "field": field}, find_failure)


@check_factory
def json_schema(schema: dict[str, Any] | PathLike) -> Check:
    """Require a JSON output that is valid under `schema`, a mapping or a file path."""
    data = read_data(Path(schema), FileReader(), coerce=True) if isinstance(schema, str | Path) else schema
    if not isinstance(data, dict):
        raise SuiteError(f"json_schema: schema must be a JSON Schema or its path, got {quote_value(data)}")
    validator = build_validator(to_text(data))
    return build_binary_check(
        {"json_schema": data}, lambda reply, _: find_json_error(reply) or find_schema_violation(validator, reply.data)
    )


@lru_cache(maxsize=256)
def build_validator(schema_text: str) -> Any:
    schema = try_parse_json(schema_text, None)
    validator_type = jsonschema.validators.validator_for(schema)
    try:
        validator_type.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise SuiteError(f"the schema is invalid at {error.json_path}: {error.message}") from error
    return validator_type(schema, registry=Registry())  # an empty registry never fetches a $ref


def find_schema_violation(validator: Any, data: Any) -> str | None:
    try:
        violation = next(validator.iter_errors(data), None)
    except Exception as error:  # a $ref target is not validated as a schema, so jsonschema can raise anything
        raise CheckError(f"{type(error).__name__}: {error}") from error
    return None if violation is None else f"at {violation.json_path}, {truncate(violation.message, 200)}"
