"""Resolution of a target argument to a prompt, a function or a stored baseline."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from .._utils import PathLike
from ..core import Prompt
from ..errors import InputError
lazy from .._utils.modules import IMPORT_PATH, import_function
lazy from ..storage.baseline import BaselineRecord, read_baseline
lazy from .function import FunctionTarget


class _Baseline(Protocol):
    @property
    def record(self) -> BaselineRecord: ...  # an attribute's annotation would load the module


type Target = Prompt | FunctionTarget | BaselineRecord
type TargetLike = Target | _Baseline | PathLike | Callable[..., Any]


def resolve_target(target: TargetLike) -> Target:
    if isinstance(target, Prompt):
        return target
    if isinstance(target, str | Path):
        return _parse_target(str(target))
    if isinstance(record := getattr(target, "record", target), BaselineRecord) or isinstance(target, FunctionTarget):
        return record  # type: ignore[return-value]
    if callable(target):
        return FunctionTarget(target)
    raise InputError(
        f'A target must be a Prompt, "path", "path@model", a function or a Baseline, got {type(target).__name__}. '
        "Pass recorded frames to `diff` or `decide`."
    )


def _parse_target(spec: str) -> Target:
    path, model = split_model(spec)
    target: Target
    if not _is_file(path) and IMPORT_PATH.fullmatch(path):
        target = FunctionTarget(import_function(path), path)
    else:
        target = read_baseline(path) if path.lower().endswith(".jsonl") else Prompt.load(path)
    if model and not get_prompt(target):
        raise InputError(f"{spec}: a function selects its own model. Remove @{model}.")
    return resolve_prompt(target).replace(model=model) if model else target


def get_prompt(target: Target) -> Prompt | None:
    """Return the target's prompt, or the one that a baseline recorded; None for a function."""
    return target if isinstance(target, Prompt) else getattr(target, "prompt", None)


def resolve_prompt(target: TargetLike) -> Prompt:
    resolved = resolve_target(target)
    if prompt := get_prompt(resolved):
        return prompt
    raise InputError(f"{resolved.name} is a function, whose text and model cannot be changed. Pass a prompt.")


def load_prompt_at_ref(spec: str, ref: str) -> Prompt:
    """Load "path" or "path@model" from a git ref."""
    path, model = split_model(spec)
    if not _is_file(path) or path.lower().endswith(".jsonl"):
        raise InputError(f"{spec}: only a prompt file can be read from git. Specify the baseline explicitly.")
    prompt = Prompt.load(path, ref=ref)
    return prompt.replace(model=model) if model else prompt


def is_target_spec(text: str) -> bool:
    """Return whether `text` names a target rather than a model, whose name may also contain ":", "/" or "@"."""
    path = split_model(text)[0]
    match = IMPORT_PATH.fullmatch(path)
    module = match and match["module"].removesuffix(".py").replace(".", "/")
    is_function = bool(module) and (_is_file(f"{module}.py") or _is_file(f"{module}/__init__.py"))
    return is_function or _is_file(path) or path.lower().endswith((".md", ".txt", ".jsonl"))


def split_model(spec: str) -> tuple[str, str | None]:
    """Split "path@model". Either part may contain "@", so the split follows the first existing file."""
    indices = [match.start() for match in re.finditer("@", spec)]
    if not indices or _is_file(spec):
        return spec, None
    index = next((index for index in indices if _is_file(spec[:index])), indices[-1])
    if not spec[index + 1 :]:
        raise InputError(f"{spec}: no model follows the @. Add one, or remove the @.")
    return spec[:index], spec[index + 1 :]


_is_file = os.path.isfile  # never raises, even for a whole prompt passed as a path
