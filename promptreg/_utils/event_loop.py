"""One event loop on a background thread, so that the synchronous API works inside Jupyter's running loop."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from ..errors import InputError

_POLL_INTERVAL_S = 0.1
_CANCELLATION_TIMEOUT_S = 5
_LOOPS: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}  # by process id; a fork has no threads


def _get_loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """Return the process's loop. It outlives a run, because a user's async client is bound to its first loop."""
    if os.getpid() not in _LOOPS:
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, name="promptreg", daemon=True)
        if _LOOPS.setdefault(os.getpid(), (loop, thread))[0] is loop:
            thread.start()
        else:  # another thread created it first
            loop.close()
    return _LOOPS[os.getpid()]


def wait_for_result(awaitable: Awaitable[Any]) -> Any:
    """Await `awaitable` on the background loop, from another thread."""
    future: Future[Any] = Future()

    async def forward_result() -> None:
        try:
            future.set_result(await awaitable)
        except BaseException as error:  # SystemExit would stop the loop
            future.set_exception(error)

    asyncio.run_coroutine_threadsafe(forward_result(), _get_loop()[0])
    return future.result()


def run_coroutine(
    coroutine: Coroutine[Any, Any, None],
    on_poll: Callable[[], None] = lambda: None,
    on_interrupt: Callable[[], None] | None = None,
) -> None:
    """Run `coroutine` and call `on_poll` while waiting. An exception in the waiting thread cancels it.

    With `on_interrupt`, the first KeyboardInterrupt calls it on the loop, and is raised once `coroutine` returns.
    """
    loop, thread = _get_loop()
    if threading.current_thread() is thread:
        coroutine.close()
        raise InputError("An async target cannot start a run itself. Make it a synchronous function.")
    is_done = threading.Event()
    tasks: list[asyncio.Task[None]] = []

    def start_task() -> None:
        tasks.append(loop.create_task(coroutine))
        tasks[0].add_done_callback(lambda _: is_done.set())

    def wait_until_done() -> None:
        while not is_done.wait(_POLL_INTERVAL_S):
            on_poll()

    loop.call_soon_threadsafe(start_task)
    try:
        try:
            wait_until_done()
        except KeyboardInterrupt:
            if on_interrupt:
                loop.call_soon_threadsafe(on_interrupt)
                wait_until_done()
                tasks[0].result()
                on_poll()
            raise
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        is_done.wait(_CANCELLATION_TIMEOUT_S)
        raise
    tasks[0].result()
