"""The widgets' base class, layout helpers and background task runner."""

import threading
import time
from collections.abc import Callable
from typing import Any

from ipywidgets import HTML, Button, HBox, IntProgress, VBox

from ..errors import InputError
from ..reports.document import Banner, Block, Paragraph
from ..reports.html import render_html

type Task = Callable[[], str | None]  # returns a status message

LABELLED = {"style": {"description_width": "initial"}}


class Panel(VBox):  # type: ignore[misc]
    """A widget that also has a static HTML rendering, for saved notebooks and GitHub."""

    def _render_static(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        bundle = super()._repr_mimebundle_(**options)
        return {**bundle, "text/plain": f"<{type(self).__name__} widget>", "text/html": self._render_static()}


def render_blocks(*blocks: Block) -> str:
    return render_html(blocks) if blocks else ""


def add_css_class(widget: Any, name: str) -> Any:
    return widget.add_class(f"promptreg-{name}")


def create_button(description: str, on_click: Callable[[], object], **options: Any) -> Any:
    button = Button(description=description, layout={"width": "auto"}, **options)
    button.on_click(lambda _: on_click())
    return button


def create_row(*children: Any) -> Any:
    return HBox(children, layout={"flex_flow": "row wrap", "align_items": "center", "grid_gap": "0 .6em"})


class TaskRunner:
    """Runs one task at a time in a thread, and calls `refresh` on progress and on completion."""

    def __init__(self, refresh: Callable[[], None]) -> None:
        self._refresh, self._stop_requests = refresh, threading.Semaphore(0)
        self._thread: threading.Thread | None = None
        self._next_refresh_time, self.is_busy = 0.0, False
        self.stop_button = create_button("Stop", self._request_stop, disabled=True)
        self.progress_bar = IntProgress(layout={"visibility": "hidden", "width": "160px"})
        self.message = add_css_class(HTML(), "message")

    def _request_stop(self) -> None:
        self.message.value = render_blocks(Paragraph("Waiting for the requests in flight. Click Stop again to abort."))
        self._stop_requests.release()

    def start_task(self, task: Task) -> None:
        def run_in_thread() -> None:
            try:
                self.run_task(task)
            finally:
                self._set_busy(False)

        if not self.is_busy:
            self._stop_requests = threading.Semaphore(0)
            self._set_busy(True)
            self._thread = threading.Thread(target=run_in_thread, daemon=True)
            self._thread.start()

    def run_task(self, task: Task) -> None:
        """Run `task` in the current thread, and display its status message or exception."""
        self.message.value = ""
        try:
            status = task()
            self.message.value = render_blocks(Paragraph(status)) if status else ""
        except KeyboardInterrupt as interrupt:
            self.message.value = render_blocks(Paragraph(" ".join(["Stopped.", *getattr(interrupt, "__notes__", [])])))
        except Exception as error:  # a notebook does not display exceptions from callbacks or threads
            text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.message.value = render_blocks(Banner("ERROR", text))

    def wait_for_task(self) -> None:
        try:
            if self._thread:
                self._thread.join()
        except KeyboardInterrupt:
            self._request_stop()
            raise

    def update_progress(self, completed_count: int, total: int) -> None:
        if self._stop_requests.acquire(blocking=False):
            raise KeyboardInterrupt
        if (start := time.monotonic()) >= self._next_refresh_time:
            self.progress_bar.max, self.progress_bar.value = total, completed_count
            self._refresh()
            self._next_refresh_time = start + max(0.2, 5 * (time.monotonic() - start))  # at most 20% of the time

    def _set_busy(self, is_busy: bool) -> None:
        self.is_busy, self.stop_button.disabled = is_busy, not is_busy
        self.progress_bar.value, self.progress_bar.layout.visibility = 0, "visible" if is_busy else "hidden"
        self._refresh()
