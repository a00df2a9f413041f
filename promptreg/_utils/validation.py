"""Validation of settings with pydantic, reported as `InputError`."""

import re
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
lazy import dateutil.parser

from ..errors import InputError
from .formatting import format_list, suggest_choice, truncate
from .serialization import normalize_key, to_list, to_text

_BOUND_OPERATORS = {"greater_than": ">", "greater_than_equal": ">=", "less_than": "<", "less_than_equal": "<="}


class Settings(BaseModel):
    """A frozen model whose keys are case-insensitive. A null value selects the default; an unknown key is an error."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if normalize_key(key) not in known_keys:
                raise ValueError(f"unknown key {key!r}. {suggest_choice(key, known_keys)}")
        if len({normalize_key(key) for key in data}) < len(data):
            raise ValueError("two keys differ only in letter case. Keep one.")
        return {normalize_key(key): value for key, value in data.items() if value is not None}


def validate[Model: BaseModel](model: type[Model], data: Any, location: str) -> Model:
    """Build `model` from `data`, or raise InputError with `location`, the key, the constraint and the value."""
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        error = errors.errors()[0]
    if "api_key_env" in str(error["input"]) and error["type"] != "value_error":  # the value may be a pasted key
        error["input"] = "text that contains `api_key_env`"
    subject = ": ".join(filter(None, [location, ".".join(map(str, error["loc"]))]))
    if error["type"] == "value_error":
        raise InputError(f"{subject}: {error['ctx']['error']}")
    if error["type"] == "missing":
        raise InputError(f"{subject} is required. Add it.")
    constraint = re.sub(r"^\w+ should", "must", error["msg"])
    if error["type"] in ("model_type", "dict_type"):
        keys = "" if error["loc"] else f" with keys from {format_list(model.model_fields)}"
        constraint = f"must be `key: value` pairs{keys}"
    elif operator := _BOUND_OPERATORS.get(error["type"]):
        [bound] = error["ctx"].values()
        hint = " (a proportion such as 0.2, or 20%)" if operator.startswith("<") and bound == 1 else ""
        constraint = f"must be {operator} {bound:g}{hint}"
    raise InputError(f"{subject} {constraint}, got {truncate(to_text(error['input']), 60)}")


def _parse_date(value: Any) -> Any:
    if isinstance(value, date):
        return value
    text = str(value).strip()
    day_first_options = [False] if re.match(r"\d{4}", text) else [False, True]
    defaults = [datetime(2000, 1, 1), datetime(2004, 3, 3)]  # a missing component makes the results differ
    try:
        dates = {
            dateutil.parser.parse(text, default=d, dayfirst=first).date()
            for first in day_first_options
            for d in defaults
        }
    except ValueError, OverflowError:
        dates = set()
    if len(dates) != 1:
        raise ValueError(f"{text!r} is {'ambiguous' if dates else 'not a date'}. Write it as YYYY-MM-DD.")
    return dates.pop()


def _parse_proportion(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and re.fullmatch(r"[\d.]+ ?%", value) else value


type ListOf[Item] = Annotated[list[Item], BeforeValidator(to_list)]
Date = Annotated[date, BeforeValidator(_parse_date)]
Proportion = Annotated[float, BeforeValidator(_parse_proportion)]
