"""A provider that calls a function target on the workers of a `concurrent.futures` executor."""

import asyncio
import copy
import inspect
import os
import pickle
import sys
import time
from collections.abc import Callable, Container
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

lazy import cloudpickle

from .._utils.event_loop import wait_for_result
from .._utils.files import hash_file
from .._utils.modules import get_module_hash, get_project_modules
from .._utils.secrets import find_secrets, redact_secrets
from ..core import ErrorKind
from ..errors import ProviderError
from .base import Completion, Provider, Request, RequestError, StreamSlice, redact_reply
from .function import USER_CODE_ERRORS, FunctionTarget, format_exception, serialize_result

type LoadedModule = tuple[str, str, str | None]  # name, file and hash


class ExecutorProvider(Provider):
    default_timeout_s = None  # a call may wait in the executor's queue for any time

    def __init__(self, target: FunctionTarget, executor: Executor) -> None:
        self._target, self._executor, self._payload = target, executor, _Payload(target, executor)
        self._module_names = set(get_project_modules())
        self._verified_modules: set[LoadedModule] = set()

    async def complete(self, request: Request, samples: StreamSlice) -> Completion:
        try:
            nonce = os.urandom(16).hex()  # Dask deduplicates calls with equal arguments
            request = copy.deepcopy(request)  # a thread pool would share it between trials
            future = self._executor.submit(_call_on_worker, self._payload, request, self._module_names, nonce)
            result, modules = await asyncio.wrap_future(future)
        except USER_CODE_ERRORS as error:  # the executor is the user's object, and its workers can die
            task = asyncio.current_task()
            if isinstance(error, ProviderError) or (task and task.cancelling()):
                raise
            raise RequestError(ErrorKind.FUNCTION, format_exception(error)) from error
        for module in modules - self._verified_modules:
            self._verify_module(*module)
        self._verified_modules |= modules
        secrets = find_secrets(os.environ)  # a worker's environment may differ
        if isinstance(result, str):
            raise RequestError(ErrorKind.FUNCTION, redact_secrets(result, secrets))
        return result._replace(replies=[redact_reply(reply, secrets) for reply in result.replies])

    def _verify_module(self, name: str, file: str, worker_hash: str | None) -> None:
        """Raise ProviderError if a worker runs another version of a module than the verdict would record."""
        path, module = Path(file), sys.modules.get(name)
        local_hash = get_module_hash(module) if module else hash_file(path)
        if local_hash and worker_hash and local_hash != worker_hash:
            raise ProviderError(
                f"The executor's workers have another version of {name} ({path.name}) than this process. "
                "Restart them, and reload the module here if you have edited it."
            )
        if local_hash and not module:
            self._target.worker_hashes[path] = local_hash


@dataclass
class _Payload:
    """Pickles as bytes that the worker loads explicitly, because Dask hangs on a task that it cannot unpickle."""

    target: FunctionTarget
    executor: Executor

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (self._pickled_function,)

    @cached_property
    def _pickled_function(self) -> bytes:
        if isinstance(self.executor, ProcessPoolExecutor):
            with suppress(Exception):  # its workers import the script, so a reference avoids pickling its globals
                return pickle.dumps(self.target.function)
        try:
            return cloudpickle.dumps(self.target.function)
        except Exception as error:  # pickling runs user code
            raise ProviderError(
                f"{self.target.name} cannot be sent to the executor ({error}). Move it to a module that workers import."
            ) from error


def _load_function(payload: _Payload | bytes) -> Callable[..., Any]:
    try:
        return payload.target.function if isinstance(payload, _Payload) else pickle.loads(payload)
    except Exception as error:  # unpickling imports user code
        raise ProviderError(
            f"The executor's workers cannot load the function ({type(error).__name__}: {error}). "
            "Install its code on the workers, or send it with Dask's client.upload_file."
        ) from error


def _call_on_worker(
    payload: _Payload | bytes, request: Request, module_names: Container[str], nonce: str
) -> tuple[Completion | str, set[LoadedModule]]:
    """Return the completion or an error message, and the modules that produced it. Latency excludes the queue."""
    function, start_time = _load_function(payload), time.perf_counter()
    result: Completion | str
    try:
        value = function(*request["args"], **request["kwargs"])
        output = serialize_result(wait_for_result(value) if inspect.isawaitable(value) else value)
    except USER_CODE_ERRORS as error:
        result = format_exception(error)  # as text, because an exception that cannot be unpickled breaks the pool
    else:
        result = Completion([output], latency_s=time.perf_counter() - start_time)
    # A worker's main module may be another file than this process's.
    modules = [item for item in get_project_modules(module_names).items() if item[0] not in ("__main__", "__mp_main__")]
    return result, {(name, str(module.__file__), get_module_hash(module)) for name, module in modules}
