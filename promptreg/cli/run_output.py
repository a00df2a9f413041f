"""Output of the `run` command, which keeps the finished trials after an interrupt."""

import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .._utils import write_text
from ..errors import StorageError
from ..sampling.sampler import Sampler

_MAX_BUFFER_BYTES = 2**25


@contextmanager
def defer_interrupt(sampler: Sampler) -> Iterator[None]:
    """Make SIGINT set `sampler.is_interrupted` instead of raising, so that finished samples are still scored."""

    def handle_sigint(*_: object) -> None:
        if sampler.is_waiting or sampler.is_interrupted:
            raise KeyboardInterrupt
        sampler.is_interrupted = True

    sampler.defers_interrupt, handler = True, signal.getsignal(signal.SIGINT)
    if handler is not signal.default_int_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handle_sigint)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def write_rows(out: str, lines: Iterable[str], sampler: Sampler) -> Path | None:
    """Write `lines` to `out`, or after an interrupt to a new `.partial` file. Return the path, if any was written."""
    path = Path(out)
    with tempfile.SpooledTemporaryFile(_MAX_BUFFER_BYTES, "w+", encoding="utf-8", errors="backslashreplace") as buffer:
        for line in lines:
            try:
                buffer.write(line)
            except OSError as error:
                raise StorageError(f"{out}: cannot be buffered ({error.strerror}). Free space in TMPDIR.") from error
        if sampler.is_interrupted and not buffer.tell():
            return None
        if sampler.is_interrupted and (path.is_file() or not path.exists()):
            paths = (Path(out).with_stem(f"{Path(out).stem}.partial{index or ''}") for index in count())
            path = next(candidate for candidate in paths if not candidate.exists())
        buffer.seek(0)
        return write_text(path, buffer, mode_source=Path(out))
