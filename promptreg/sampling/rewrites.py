"""The default controls: mechanical rewrites that preserve a prompt's meaning."""

import re
from collections.abc import Callable

from ..core import Prompt

_TEMPLATE_TAG = re.compile(r"(\{\{.*?\}\}|\{%.*?%\}|\{# .*?#\})", re.DOTALL)


def _substitute(pattern: str, replacement: str, text: str) -> str:
    """Substitute outside template tags. A variable's value is inserted later, so it is not affected."""
    parts = _TEMPLATE_TAG.split(text)
    parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
    return "".join(parts)


# `tiers.gate.controls` selects the first n, so neighbours differ in kind.
_REWRITES: list[Callable[[str], str]] = [
    lambda text: f"# Instructions\n\n{text}",
    lambda text: f"{text}\n\nFollow the instructions above.",
    lambda text: _substitute(r"\n\n+", "\n", text),
    lambda text: f"<instructions>\n{text}\n</instructions>",
    lambda text: f"Read the following instructions carefully.\n\n{text}",
    lambda text: "  " + _substitute(r"\n", "\n  ", text),
    lambda text: f"{text}\n",
    lambda text: f"You are a helpful assistant.\n\n{text}",
    lambda text: _substitute(r"\n+", "\n\n", text),
    lambda text: "> " + _substitute(r"\n", "\n> ", text),
]


def create_default_controls(prompt: Prompt, count: int) -> list[Prompt]:
    """Apply the first `count` rewrites that change the prompt's instructions."""
    controls = (prompt.rewrite_instructions(rewrite) for rewrite in _REWRITES)
    return [control for control in controls if control is not prompt][:count]
