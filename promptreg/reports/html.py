"""Static HTML, which stays readable without its style sheet (GitHub strips it)."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby

from .._utils import format_count
from .._utils.html import (
    escape_html,
    render_code,
    render_list,
    render_paragraph,
    render_row,
    render_table,
    render_text,
    wrap_fragment,
)
from .document import Banner, Block, Bullets, CaseCard, CodeBlock, Details, Document, Heading, Output, Paragraph, Table

_MAX_CARDS, _MAX_HIGHLIGHTED_CARDS, _MAX_OPEN_CARDS = 200, 30, 3
_MAX_DIFF_LENGTH = 400  # words or lines; matching is quadratic, so a longer range counts as one change
_NO_PADDING = ' style="padding:0;background:transparent"'  # inline, as an untrusted notebook drops the style sheet
_COLORS = {"PASS": "#009e73", "WARN": "#e69f00", "INCONCLUSIVE": "#cc79a7", "BLOCK": "#d55e00", "ERROR": "#d55e00"}
_HUNK_CLASSES = {"-": "removed", "+": "added", " ": ""}
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title><style>:root{{color-scheme:light dark}}
body{{font:15px system-ui,sans-serif;max-width:62em;margin:2em auto;padding:0 1em}}</style></head>
<body>{body}</body></html>
"""


def render_html(document: Document) -> str:
    parts, card_number = [], 0
    card_count = sum(isinstance(block, CaseCard) for block in document)
    for block in document:
        card_number += isinstance(block, CaseCard)
        if not isinstance(block, CaseCard) or card_number <= _MAX_CARDS:
            parts.append(_render_block(block, card_number))
        elif card_number == card_count:
            parts.append(f"<p>{card_count - _MAX_CARDS:,} more are in the verdict's cases.</p>")
    return wrap_fragment("".join(parts))


def render_page(document: Document, title: str) -> str:
    """Return a self-contained page with no scripts or external resources."""
    return _PAGE.format(title=escape_html(title), body=render_html(document))


def render_prompt_diff(base_text: str, cand_text: str) -> str:
    hunks = list(_render_hunks(base_text.splitlines(), cand_text.splitlines()))
    body = "".join(
        f'<div class="hunk {_HUNK_CLASSES[sign]}" style="display:flex">{render_code(sign, _NO_PADDING)}{html}</div>'
        for sign, html in hunks
    )
    change_count = sum(is_change for is_change, _ in groupby(sign != " " for sign, _ in hunks))
    return wrap_fragment(f"<p><b>{format_count(change_count, 'change')} from the baseline prompt</b></p>{body}")


def _render_block(block: Block, card_number: int) -> str:
    match block:
        case Banner(decision, text):
            color = _COLORS[decision]
            style = f"padding:.6em .9em;font-size:1.15em;border-left:6px solid {color};background:{color}22"
            return f'<div style="{style}"><strong>{decision}</strong> &nbsp;{render_text(text)}</div>'
        case Heading(text):
            return f"<h4>{render_text(text)}</h4>"
        case Paragraph(text, is_bold):
            return render_paragraph(text, is_bold)
        case CodeBlock(text):
            return f"<pre>{render_code(text)}</pre>"
        case Bullets(items):
            return render_list(items)
        case Table(header, rows):
            return render_table(header, rows)
        case Details(summary, blocks):
            body = "".join(_render_block(child, card_number) for child in blocks)
            return f"<details><summary>{render_text(summary)}</summary>{body}</details>"
        case CaseCard(case_id, summary, case_input, outputs):
            return (
                f"<details{' open' if card_number <= _MAX_OPEN_CARDS else ''}>"
                f"<summary><strong>{render_text(case_id)}</strong> &nbsp;{render_text(summary)}</summary>"
                + (f"<p>{render_code(case_input)}</p>" if case_input else "")
                + (_render_outputs(outputs, card_number <= _MAX_HIGHLIGHTED_CARDS) if outputs else "")
                + "</details>"
            )


def _render_outputs(outputs: Sequence[Output], use_highlights: bool) -> str:
    """Render a column per label. Highlights mark differences from the first output with another label."""
    columns: dict[str, str] = {}
    for output in outputs:
        reference = next((other.text for other in outputs if other.label != output.label), output.text)
        is_highlighted = use_highlights and reference != output.text
        text = _render_word_diff(reference, output.text, "mark")[1] if is_highlighted else render_code(output.text)
        note = render_paragraph(output.note, is_bold=True) if output.note else ""
        failure = f"<p><strong>Fails</strong> {render_text(output.failure)}</p>" if output.failure else ""
        columns[output.label] = columns.get(output.label, "") + f'<div class="output">{note}{text}{failure}</div>'
    header = render_row("th", (render_text(label.capitalize()) for label in columns))
    return f'<table class="case"><tbody>{header}{render_row("td", columns.values())}</tbody></table>'


def _render_hunks(base: list[str], cand: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the sign and HTML of the removed ("-") and added ("+") lines, with one line of context (" ")."""
    for base_range, cand_range, is_changed in _diff_sequences(base, cand):
        base_lines, cand_lines = base[base_range], cand[cand_range]
        if is_changed:
            removed, added = _render_word_diff("\n".join(base_lines), "\n".join(cand_lines), "ins")
            yield from [("-", removed)] if base_lines else []
            yield from [("+", added)] if cand_lines else []
        elif base_lines:
            head = base_lines[:1] if base_range.start else []
            tail = [] if base_range.stop is None else base_lines[-1:]
            context = base_lines if len(base_lines) <= len(head) + len(tail) + 1 else [*head, "…", *tail]
            yield " ", f"<span>{render_code('\n'.join(context), _NO_PADDING)}</span>"


def _render_word_diff(base_text: str, cand_text: str, added_tag: str) -> tuple[str, str]:
    """Render both texts, with removed words in <del> and added words in `added_tag`."""
    base, cand = (re.findall(r"\s*(?:\w+|[^\w\s])|\s+", text) for text in (base_text, cand_text))
    base_html = cand_html = ""
    for base_range, cand_range, is_changed in _diff_sequences([*map(str.strip, base)], [*map(str.strip, cand)]):
        base_html += _render_words(base[base_range], "del" if is_changed else None)
        cand_html += _render_words(cand[cand_range], added_tag if is_changed else None)
    return f"<span>{base_html}</span>", f"<span>{cand_html}</span>"


def _render_words(words: list[str], tag: str | None) -> str:
    # <code> is innermost because JupyterLab runs MathJax on the text of any other element.
    code = render_code("".join(words), _NO_PADDING) if words else ""
    return f"<{tag}>{code}</{tag}>" if tag and code else code


def _diff_sequences(base: Sequence[str], cand: Sequence[str]) -> Iterator[tuple[slice, slice, bool]]:
    """Yield aligned ranges of `base` and `cand`, and whether they differ."""
    min_length = min(len(base), len(cand))
    prefix = next((i for i in range(min_length) if base[i] != cand[i]), min_length)
    suffix = next((i for i in range(min_length - prefix) if base[-1 - i] != cand[-1 - i]), min_length - prefix)
    base_middle, cand_middle = base[prefix : len(base) - suffix], cand[prefix : len(cand) - suffix]
    opcodes: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(base_middle), 0, len(cand_middle))]
    if max(len(base_middle), len(cand_middle)) <= _MAX_DIFF_LENGTH:
        opcodes = SequenceMatcher(None, base_middle, cand_middle, autojunk=False).get_opcodes()
    yield slice(prefix), slice(prefix), False
    for tag, i1, i2, j1, j2 in opcodes:
        yield slice(prefix + i1, prefix + i2), slice(prefix + j1, prefix + j2), tag != "equal"
    yield slice(len(base) - suffix, None), slice(len(cand) - suffix, None), False
