"""GitHub Markdown. Any text that could be markup, a link or a mention is rendered as code."""

import re
from collections.abc import Iterable

from .._utils.formatting import escape_control_characters, truncate, truncate_at_difference
from .._utils.html import escape_html, render_code
from .document import Banner, Block, Bullets, CaseCard, CodeBlock, Details, Document, Heading, Paragraph, Table

COMMENT_LIMIT = 60_000  # bytes; a GitHub comment holds 65,536 characters
_MAX_EXCERPT_LENGTH, _MAX_TEXT_LENGTH, _MAX_ROWS = 1200, 2000, 100
_ICONS = {"PASS": "✅", "WARN": "⚠️", "BLOCK": "⛔", "INCONCLUSIVE": "❔", "ERROR": "⛔"}
_MARKUP = re.compile(r"[`*\[\]<>&|~$@#\\]|(?<![^\W_])_|_(?![^\W_])|://|www\.|:\S+:|^GH-\d", re.IGNORECASE)
_SAFE_CODE_SPAN = r"`[\w. -]+`[.,:;]?"


def render_markdown(document: Document, max_bytes: int | None = COMMENT_LIMIT) -> str:
    """Render `document`. Above `max_bytes`, the last case cards are omitted and counted."""
    parts = [_render_block(block) for block in document]
    card_indices = [index for index, block in enumerate(document) if isinstance(block, CaseCard)]
    excess = sum(len(part.encode()) + 2 for part in parts) + 200 - max_bytes if max_bytes else 0
    omitted: list[int] = []
    while excess > 0 and card_indices:
        omitted.append(index := card_indices.pop())
        excess -= len(parts[index].encode()) + 2
        parts[index] = ""
    if omitted:
        parts[omitted[-1]] = f"{len(omitted):,} more cases are omitted. They are in the verdict file."
    text = "\n\n".join(filter(None, parts)) + "\n"
    if max_bytes and excess > 0:  # no card remains, so truncation cannot leave a code fence open
        text = text.encode()[: max_bytes - 100].decode(errors="ignore").rpartition("\n")[0] + "\n\nReport truncated.\n"
    return text


def _render_block(block: Block) -> str:
    match block:
        case Banner(decision, text):
            return f"## {_ICONS[decision]} {decision}: {_escape_text(text)}"
        case Heading(text, level):
            return f"{'#' * level} {_escape_text(text)}"
        case Paragraph(text, is_bold):
            return f"**{_escape_text(text)}**" if is_bold else _escape_text(text)
        case Bullets(items):
            return "\n".join(f"- {_escape_text(item)}" for item in items)
        case CodeBlock(text):
            return _render_code_block(text)
        case Table(header, rows):
            lines = [_render_row(header), "|" + " --- |" * len(header), *map(_render_row, rows[:_MAX_ROWS])]
            footer = f"\n\n{len(rows) - _MAX_ROWS:,} more rows are omitted." if len(rows) > _MAX_ROWS else ""
            return "\n".join(lines) + footer
        case Details(summary, blocks):  # <summary> contains HTML, and a blank line would end the HTML block
            label = " ".join(truncate(summary, _MAX_TEXT_LENGTH).split())
            label = render_code(label) if _MARKUP.search(label) else escape_html(label)
            return "\n\n".join([f"<details><summary>{label}</summary>", *map(_render_block, blocks), "</details>"])
        case CaseCard(case_id, summary, case_input, outputs):
            excerpt = case_input and _render_code_block(truncate(case_input, _MAX_EXCERPT_LENGTH))
            parts = [f"#### {_escape_text(case_id)}", _escape_text(summary), excerpt]
            if outputs:  # only an HTML table can contain a code fence
                labels = "".join(f"<th>{output.label.capitalize()}</th>" for output in outputs)
                parts.append(f"<table><tr>{labels}</tr><tr><td>")
                texts = truncate_at_difference([output.text for output in outputs], _MAX_EXCERPT_LENGTH)
                for output, text in zip(outputs, texts, strict=True):
                    failure = output.failure and _escape_text(f"Fails {truncate(output.failure, 400)}")
                    parts += [_render_code_block(text), failure, "</td><td>"]
                parts[-1] = "</td></tr></table>"
            return "\n\n".join(filter(None, parts))


def _render_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(_escape_text(cell).replace("|", "\\|") for cell in cells) + " |"


def _render_code_block(text: str) -> str:
    fence = _create_fence(text, 3)
    return f"{fence}text\n{escape_control_characters(text).removesuffix('\n')}\n{fence}"


def _create_fence(text: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(backticks) + 1 for backticks in re.findall("`+", text))])


def _escape_text(text: str) -> str:
    words = re.findall(rf"{_SAFE_CODE_SPAN}(?!\S)|\S+", escape_control_characters(truncate(text, _MAX_TEXT_LENGTH)))
    line = " ".join(map(_escape_word, words))
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+=](?![\d.])))", r"\1\\", line)  # a list marker or a horizontal rule


def _escape_word(word: str) -> str:
    if word == "<" or re.fullmatch(_SAFE_CODE_SPAN, word) or not _MARKUP.search(word):
        return word
    fence, padding = _create_fence(word, 1), " " if "`" in word else ""
    return f"{fence}{padding}{word}{padding}{fence}"
