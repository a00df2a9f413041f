"""A progress bar that is displayed only after a delay, and status lines."""

import sys
import time
import warnings
from contextlib import suppress
from typing import Any

lazy import tqdm.auto

_DELAY_S = 0.5


def print_status(message: str) -> None:
    """Print `message` to stderr, above any progress bar, even if stderr is not a TTY."""
    with suppress(OSError), warnings.catch_warnings(action="ignore"):
        tqdm.auto.tqdm.write("".join(filter(str.isprintable, message)), sys.stderr)


class ProgressBar:
    def __init__(self, unit: str) -> None:
        self._unit, self._start_time = unit, time.monotonic()
        self._bar: Any = None

    def update(self, completed: int, total: int) -> None:
        if self._bar is None:
            # Without a terminal or a notebook the bar is invisible, and tqdm's lock would start a process.
            is_visible = "IPython" in sys.modules or (sys.stderr and sys.stderr.isatty())
            if not is_visible or time.monotonic() - self._start_time < _DELAY_S:
                return
            with warnings.catch_warnings(action="ignore"):  # tqdm warns in a notebook without ipywidgets
                # leave=False, because a saved notebook would display the bar at 0%.
                self._bar = tqdm.auto.tqdm(total=total, initial=completed, unit=self._unit, leave=False, disable=None)
        self._bar.total = total
        self._bar.update(completed - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
