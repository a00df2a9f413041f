"""Plain text for terminals and CI logs."""

import re
import textwrap
from collections.abc import Iterator

from .._utils.formatting import escape_control_characters, truncate, truncate_at_difference
from .document import Banner, Block, Bullets, CaseCard, CodeBlock, Details, Document, Heading, Paragraph, Table

_LINE_WIDTH, _MAX_EXCERPT_LENGTH = 110, 400
_COLORS = {"PASS": 32, "WARN": 33, "BLOCK": 31, "INCONCLUSIVE": 35, "ERROR": 31}
_CI_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=\w*\[)", re.MULTILINE)  # CI runners execute "::name" and "##[name]"


def render_terminal(document: Document, use_color: bool = False) -> str:
    return _CI_COMMAND.sub(r"\1\2 ", "\n".join(line for block in document for line in _render_block(block, use_color)))


def escape_line(text: str) -> str:
    """Return `text` as one line without control characters or CI commands."""
    return _CI_COMMAND.sub(r"\1\2 ", _join_lines(text))


def _join_lines(text: str) -> str:
    return re.sub(r"\n\s*", " ", escape_control_characters(text))


def _wrap_text(text: str, prefix: str) -> list[str]:
    text = re.sub(r"(?<=\d) → (?=\d)", "\0→\0", _join_lines(text))  # no line break inside "5/5 → 2/5"
    indent = " " * len(prefix)
    lines = textwrap.wrap(text, _LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _render_block(block: Block, use_color: bool) -> Iterator[str]:
    match block:
        case Banner(decision, text):
            yield f"\x1b[1;{_COLORS[decision]}m{decision}\x1b[0m  {text}" if use_color else f"{decision}  {text}"
        case Heading(text):
            yield from ("", f"\x1b[1m{_join_lines(text)}\x1b[0m" if use_color else _join_lines(text))
        case Paragraph(text):
            yield from _wrap_text(text, "  ")
        case CodeBlock(text):
            yield from (f"  | {line}" for line in escape_control_characters(text).split("\n"))
        case Bullets(items):
            yield from (line for item in items for line in _wrap_text(item, "  - "))
        case Table(header, rows):
            cells = [[_join_lines(cell) for cell in row] for row in (header, *rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            yield from (("  " + "  ".join(map(str.ljust, row, widths, strict=False))).rstrip() for row in cells)
        case Details(summary, blocks):
            yield from (line for child in (Heading(summary), *blocks) for line in _render_block(child, use_color))
        case CaseCard(case_id, summary, case_input, outputs):
            yield f"  {_join_lines(case_id)}  {_join_lines(summary)}"
            excerpts = [("input", case_input)]
            texts = truncate_at_difference([output.text for output in outputs], _MAX_EXCERPT_LENGTH)
            for output, text in zip(outputs, texts, strict=True):
                excerpts += [(output.label, text), ("  fails", output.failure)]
            for label, excerpt in excerpts:
                yield from _wrap_text(truncate(excerpt or "", _MAX_EXCERPT_LENGTH), f"      {label:<11}")
