"""A user's Python function as a check."""

import inspect
import reprlib
import traceback
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from .._utils import hash_value
from .._utils.serialization import select_variables
from .._utils.validation import Proportion
from ..core import Check, CheckContext, CheckError, CheckResult, Reply
from ..errors import SuiteError
from .factory import check_factory
lazy from .._utils.modules import ProjectCode


@check_factory
def python(function: Callable[..., Any], *, pass_mark: Annotated[Proportion, Field(ge=0, le=1)] = 0.5) -> Check:
    """Score the output with a Python function.

    Parameters
    ----------
    function : callable
        Receives the output, then by name any of ``reply``, ``input``, ``expected`` and the case's columns. Returns a
        bool or a score in [0, 1], optionally paired with a reason. An AssertionError fails the output.
    pass_mark : float, default 0.5
        The minimum passing score.
    """
    if inspect.iscoroutinefunction(function):
        raise SuiteError("python: function must be synchronous, got an async function")
    parameter_names = list(inspect.signature(function).parameters)[1:]

    def evaluate(reply: Reply, context: CheckContext) -> CheckResult:
        values = {**context.variables, "reply": reply, "input": context.input, "expected": context.expected}
        try:
            result = function(reply.answer, **select_variables(values, parameter_names))
        except AssertionError as error:
            return CheckResult(False, 0.0, str(error).partition("\n")[0] or "assertion failed")
        except (Exception, SystemExit) as error:  # user code can raise anything
            raise CheckError(f"{type(error).__name__}: {error}{_format_location(error)}") from error
        value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        value = value.item() if getattr(value, "size", None) == 1 and hasattr(value, "item") else value
        if not isinstance(value, Real) or value < 0 or not value <= 1:  # NaN is invalid too
            raise CheckError(f"TypeError: must return True, False or a score from 0 to 1, got {reprlib.repr(value)}")
        score, reason = float(value), "" if reason is None else str(reason)
        if isinstance(value, bool):
            return CheckResult(value, score, "" if value else reason or "returned False")
        passed = score >= pass_mark
        return CheckResult(passed, score, "" if passed else reason or f"score {score:.3g} is below {pass_mark:g}")

    name = getattr(function, "__name__", "")
    spec = {"python": _hash_function(function), "pass_mark": pass_mark}
    return Check(name if name.isidentifier() else "python", spec, evaluate, min_score=pass_mark)


def _format_location(error: BaseException) -> str:
    """Return the check's file and its innermost line in the traceback, even if a library raised `error`."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if not Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    lines = [frame.lineno for frame in frames if frame.filename == frames[0].filename]
    return f" ({Path(frames[0].filename).name}, line {lines[-1]})" if frames else ""


def _hash_function(function: Callable[..., Any]) -> Any:
    """Hash the source code, the partial arguments, the scalar closure values and the helper modules."""
    if import_spec := getattr(function, "import_spec", None):
        return import_spec
    code = ProjectCode(function)
    helper_hashes = [file_hash for path, file_hash in code.files.items() if path != code.path]
    partial_arguments = [getattr(function, "args", ()), getattr(function, "keywords", None)]
    function = getattr(function, "func", function)
    closure = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    try:
        source = inspect.getsource(function)
    except OSError, TypeError:
        source = getattr(function, "__qualname__", type(function).__qualname__)
    scalars = [value for value in closure if isinstance(value, str | int | float)]
    return hash_value([source, partial_arguments, scalars, *helper_hashes])
