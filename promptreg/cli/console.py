"""Console output that tolerates a narrow encoding and a closed pipe."""

import codecs
import io
import os
import sys
from typing import TextIO

lazy from ..reports.terminal import escape_line


def _escape_unencodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("→", "->").replace("…", "...")
    return text.encode("ascii", "backslashreplace").decode(), error.end


def configure_console() -> None:
    codecs.register_error("promptreg", _escape_unencodable)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="promptreg")


def print_output(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except OSError:  # `| head` or a full disk must not change the exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_error(message: str) -> None:
    print_output(escape_line(message), sys.stderr)
