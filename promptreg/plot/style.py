"""The style shared by all plots."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import pandas as pd
lazy from matplotlib import lines, pyplot, ticker, transforms
lazy from matplotlib.axes import Axes

from .._utils.formatting import escape_control_characters, format_list
from ..core import MOCK_MODEL_NOTICE, is_mock_model

# The Okabe-Ito palette, which is color-blind safe. Markers encode the same information as colors.
WORSE, BETTER, NEUTRAL = "#d55e00", "#0072b2", "#8a8a8a"
SERIES_STYLES = list(zip((BETTER, WORSE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9"), "os^DvP", strict=True))
_NOTE_WIDTH = 66  # characters that fit next to the longest row labels


def prepare_axes(ax: Axes | None, height: float) -> Axes:
    ax = ax or pyplot.subplots(figsize=(7.5, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def shorten_labels(values: Iterable[object], max_length: int = 32) -> list[str]:
    """Escape `values` and elide their middles. Labels that would collide show their first difference instead."""
    names = [" ".join(escape_control_characters(str(value)).split()) for value in values]
    head_length, collisions, labels = (max_length - 1) // 3, defaultdict(set), {}
    for name in names:
        elided = f"{name[:head_length]}…{name[head_length + 1 - max_length :]}"
        collisions[name if len(name) <= max_length else elided].add(name)
    for label, group in collisions.items():
        differences = (index for index, characters in enumerate(zip_longest(*group)) if len(set(characters)) > 1)
        start = max(0, next(differences, 0) - head_length)
        for name in group:
            labels[name] = (
                label if len(group) == 1 else f"{'…' if start else ''}{name[start : start + max_length - 2]}…"
            )
    return [labels[name].replace("$", r"\$") for name in names]  # matplotlib parses $...$ as mathtext


def set_title(ax: Axes, text: str, note: str, source: pd.DataFrame) -> None:
    """Set the title and subtitle, which includes a notice if the frame `source` comes from the mock model."""
    models = (
        model for name in ("model", "base_model", "cand_model") if name in source for model in source[name].unique()
    )
    notes = textwrap.wrap(note, _NOTE_WIDTH) + ([MOCK_MODEL_NOTICE] if any(map(is_mock_model, models)) else [])
    ax.set_title(text, loc="left", fontweight="bold", pad=10 + 12 * len(notes))
    ax.annotate("\n".join(notes), (0, 1), (0, 7), "axes fraction", "offset points", va="bottom", fontsize="small")


def set_percent_ticks(axis: Any) -> None:
    axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axis.grid(color=NEUTRAL, alpha=0.25)


def set_row_labels(ax: Axes, labels: list[str], empty_text: str) -> None:
    if not labels:
        ax.text(0.5, 0.5, empty_text, transform=ax.transAxes, ha="center", va="center")
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(max(len(labels), 1) - 0.3, -0.7)


def annotate_row(ax: Axes, row: int, text: str) -> None:
    ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small")


def add_legend(ax: Axes, handles: Any = None, column_count: int = 4, offset_inches: float = 0.5) -> None:
    transform = ax.transAxes + transforms.ScaledTranslation(0, -offset_inches, ax.figure.dpi_scale_trans)
    location: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": transform}
    ax.legend(handles=handles, ncols=column_count, frameon=False, fontsize="small", **location)


def create_handle(marker: str, color: str, label: str, fill_style: Any = "full") -> Any:
    return lines.Line2D([], [], marker=marker, color=color, linestyle="", fillstyle=fill_style, label=label)


def format_omitted(categories: Iterable[str]) -> str:
    counts = format_list(f"{count:,} {category}" for category, count in Counter(categories).most_common())
    return f"Not shown: {counts}." if counts else ""
