"""A Python function as a target, and the provider that calls it."""

import asyncio
import copy
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from .._utils import FileHashes, hash_value, to_text
from .._utils.modules import ProjectCode, hash_loaded_modules
from .._utils.secrets import find_secrets, redact_secrets
from .._utils.serialization import select_variables
from ..core import Case, ErrorKind, Reply, is_conversation
from ..errors import InputError
from .base import Completion, Provider, Request, RequestError, StreamSlice, redact_reply

USER_CODE_ERRORS = (Exception, SystemExit, asyncio.CancelledError)


class FunctionTarget:
    """Its hash covers only its name and its project's modules, so its outputs are never cached."""

    model = None

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.function = function
        self.name = name or getattr(function, "__name__", type(function).__name__)
        self.worker_hashes: FileHashes = {}  # modules that only an executor's workers have loaded
        self._code = ProjectCode(function, name or "")
        self.preloaded_modules: set[str] | None = None  # set when the first run starts
        try:
            self._parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # a built-in without a signature
            self._parameters = [inspect.Parameter("input", inspect.Parameter.POSITIONAL_ONLY)]

    @property
    def sources(self) -> FileHashes:
        """The files that `verify` checks, which include modules imported by a computed name."""
        if not self._code.path:
            return {}
        excluded_names = sys.modules if self.preloaded_modules is None else self.preloaded_modules
        loaded = hash_loaded_modules({"__main__", "__mp_main__"} if self._code.has_dynamic_imports else excluded_names)
        return self.worker_hashes | loaded | self._code.files

    @property
    def hashes(self) -> dict[str, str]:
        return {"code": hash_value([self.name, *self._code.files.values()])}

    @property
    def hash(self) -> str:
        return hash_value(self.hashes)

    def build_request(self, case: Case) -> Request:
        """Return the arguments for `case`: its input, then the columns that the function has parameters for."""
        self.preloaded_modules = self.preloaded_modules or set(sys.modules)
        parameters, input = self._parameters, case.input
        if case.turns and not is_conversation(input):  # every turn receives the conversation so far
            input = [{"role": "user", "content": to_text(case.variables if input is None else input)}]
        if input is not None:
            if not parameters or parameters[0].kind in (parameters[0].KEYWORD_ONLY, parameters[0].VAR_KEYWORD):
                raise InputError(f"{self.name} has no positional parameter. Its first must be the case's input.")
            parameters = parameters[1:]
        parameters = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        columns = {name: getattr(case, name) for name in ("id", "kind", "tier", "tags", "group", "fixtures")}
        kwargs = select_variables(columns | case.variables, [p.name for p in parameters]) if parameters else {}
        for parameter in parameters:
            if parameter.name not in kwargs and parameter.default is parameter.empty:
                fix = "Add that column, or give the parameter a default."
                if parameter.name == "expected":
                    fix = "A target never receives `expected`: remove the parameter."
                raise InputError(f"{case.label}: {self.name} requires {parameter.name!r}. {fix}")
        return {"args": [] if input is None else [input], "kwargs": kwargs}


class FunctionProvider(Provider):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    async def complete(self, request: Request, samples: StreamSlice) -> Completion:
        try:
            request = copy.deepcopy(request)  # the function may mutate its arguments
            if inspect.iscoroutinefunction(self._function):
                result = self._function(*request["args"], **request["kwargs"])
            else:
                result = await asyncio.wrap_future(_call_in_thread(self._function, request))
            output = serialize_result(await result if inspect.isawaitable(result) else result)
        except USER_CODE_ERRORS as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise  # a timeout or Ctrl-C, not an error of the function
            raise RequestError(ErrorKind.FUNCTION, format_exception(error)) from error
        return Completion([output])


def format_exception(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    file = Path(frame.filename)
    location = "" if file.parent == Path(__file__).parent else f" ({file.name}, line {frame.lineno})"
    return redact_secrets(f"{type(error).__name__}: {error}{location}", find_secrets(os.environ))


def _call_in_thread(function: Callable[..., Any], request: Request) -> Future[Any]:
    """Call `function` on a daemon thread, which, unlike a pool's thread, cannot block exit if the call hangs."""
    future: Future[Any] = Future()

    def call_function() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*request["args"], **request["kwargs"]))
            except BaseException as error:  # a future cannot hold StopIteration
                future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)

    threading.Thread(target=call_function, daemon=True).start()
    return future


def serialize_result(result: Any) -> Reply:
    """Convert a function's return value to a `Reply`, and redact the secrets in this process's environment."""
    if hasattr(result, "model_dump"):
        result = result.model_dump(mode="json")
    elif is_dataclass(result) and not isinstance(result, type | Reply):
        result = asdict(result)
    elif hasattr(result, "tolist"):
        result = result.tolist()
    if not isinstance(result, Reply | str | dict | list | tuple | int | float | None):
        raise TypeError(f"the function must return text, JSON-like data or a Reply, got {type(result).__name__}")
    return redact_reply(result if isinstance(result, Reply) else Reply(result), find_secrets(os.environ))
