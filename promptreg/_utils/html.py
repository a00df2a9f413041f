"""HTML escaping and the shared style sheet. All untrusted text reaches HTML through this module."""

from collections.abc import Iterable, Sequence
from html import escape

from .formatting import escape_control_characters

# Text colours are inherited and backgrounds are translucent, to support light and dark themes.
_STYLE = """<style>
.promptreg{max-width:62em;line-height:1.45}
div.promptreg h4{margin:1.1em 0 .4em}
div.promptreg p,div.promptreg ul{margin:.4em 0}
div.promptreg table{border-collapse:collapse;margin:.4em 0;font-size:.95em;table-layout:auto}
div.promptreg table tbody tr{background:none!important}
div.promptreg table th,div.promptreg table td{text-align:left!important;vertical-align:top;padding:.25em .7em;
border-bottom:1px solid #8884;white-space:normal}
div.promptreg table.case{width:100%;table-layout:fixed}
div.promptreg code{white-space:pre-wrap;overflow-wrap:anywhere;background:none;padding:0;color:inherit}
div.promptreg code.text{font:inherit}
.promptreg details{margin:.35em 0;padding:.3em .6em;border:1px solid #8884;border-radius:4px}
.promptreg summary{cursor:pointer}
div.promptreg pre{margin:.4em 0;background:none;white-space:pre-wrap;word-break:normal}
.promptreg mark,.promptreg ins,.promptreg del{color:inherit;border-radius:2px}
.promptreg mark{background:#e69f0055;font-weight:bold}
.promptreg ins{background:#0072b244}.promptreg del{background:#d55e0044}
.promptreg .hunk{display:flex;gap:.6em;padding:0 .4em;font-size:.92em}
.promptreg .hunk>code:first-child{flex:0 0 1em}
.promptreg .added{background:#0072b218}.promptreg .removed{background:#d55e0018}
.promptreg .output+.output{margin-top:.5em;padding-top:.5em;border-top:1px dashed #8886}
</style>"""


def wrap_fragment(body: str) -> str:
    return f'{_STYLE}<div class="promptreg tex2jax_ignore mathjax_ignore">{body}</div>'


def escape_html(text: str) -> str:
    return escape(escape_control_characters(text))


def render_code(text: str, attributes: str = "") -> str:
    return f"<code{attributes}>{escape_html(text)}</code>"


def render_text(text: str) -> str:
    """Escape `text`. JupyterLab passes dollar signs and backslashes to MathJax except inside <code>."""
    return render_code(text, ' class="text"') if "$" in text or "\\" in text else escape_html(text)


def render_paragraph(text: str, is_bold: bool = False) -> str:
    return f"<p><strong>{render_text(text)}</strong></p>" if is_bold else f"<p>{render_text(text)}</p>"


def render_list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{render_text(item)}</li>" for item in items) + "</ul>"


def render_row(tag: str, html_cells: Iterable[str]) -> str:
    # The style is inline because an untrusted notebook drops the style sheet.
    cells = "".join(f'<{tag} style="text-align:left;vertical-align:top">{cell}</{tag}>' for cell in html_cells)
    return f"<tr>{cells}</tr>"


def render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = "".join(render_row("td", map(render_text, row)) for row in rows)
    return f"<table><thead>{render_row('th', map(render_text, header))}</thead><tbody>{body}</tbody></table>"
