"""The plot for choosing k."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import MaxNLocator

from .._utils import format_count
from ..errors import InputError
from . import style
lazy from ..planning.power import power as compute_power

type _Curve = tuple[str, pd.DataFrame, str, str]  # label, rows indexed by k, probability column, line style


def power(table: Any, tier: str | None = None, *, plan: pd.DataFrame | None = None, ax: Axes | None = None) -> Axes:
    """Plot power (solid) and the false block rate (dashed) against k, with 95% intervals.

    Parameters
    ----------
    table : DataFrame or Baseline
        The result of `promptreg.power`, or a run frame.
    tier : str, optional
        The only tier to plot.
    plan : DataFrame, optional
        The result of `promptreg.plan`, whose values of k are marked.
    """
    if "passed" in table if isinstance(table, pd.DataFrame) else hasattr(table, "runs"):
        table = compute_power(table)
    if not isinstance(table, pd.DataFrame) or not {"k", "fails"} <= set(table):
        raise InputError("`table` must be the result of `power`, or a run frame.")
    if "seen" in table:
        curves = _get_exact_curves(table)
        title, note = "Probability of at least one failure in k trials", "Exact, for a case with a fixed failure rate."
    else:
        curves = _get_simulated_curves(table, tier)
        title = f"Power of the {f'{tier} tier' if tier else 'gate'} by k"
        note = "Solid: detection. Dashed: false block. Shaded: 95% interval."
    ax = style.prepare_axes(ax, 4.6)
    for (label, rows, column, line_style), (color, marker) in zip(curves, cycle(style.SERIES_STYLES)):
        rows = rows.sort_index()
        markers: dict[str, Any] = {"marker": marker, "markersize": 5, "markevery": max(1, len(rows) // 10)}
        ax.plot(rows[column], color=color, linestyle=line_style, label=label, clip_on=False, **markers)
        if f"{column}_low" in rows:
            bounds = rows[f"{column}_low"], rows[f"{column}_high"]
            ax.fill_between(rows.index, *bounds, color=color, alpha=0.15, linewidth=0 if len(rows) > 1 else 6)
    for row in () if plan is None else plan.itertuples():
        if tier in (None, row.tier):
            line_style = ":" if row.tier == "block" else "-."
            ax.axvline(row.k, color=style.NEUTRAL, linestyle=line_style, label=f"{row.tier}: k={row.k}")
    ax.set(ylim=(0, 1), xlim=(0, None), xlabel="k (trials per case)", ylabel="Probability")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 5, 10]))
    style.set_percent_ticks(ax.yaxis)
    style.add_legend(ax, column_count=2)
    style.set_title(ax, title, note, table)
    return ax


def _get_exact_curves(table: pd.DataFrame) -> Iterator[_Curve]:
    for failure_rate, rows in table.set_index("k").groupby("fails"):
        yield f"failure rate {100 * failure_rate:g}%", rows, "seen", "-"
    cases = format_count(int(table["cases"].iloc[0]), "case")
    yield f"failure rate upper bound ({cases}, no failures)", table.groupby("k").first(), "miss_bound", "--"


def _get_simulated_curves(table: pd.DataFrame, tier: str | None) -> Iterator[_Curve]:
    rows = table[table["tier"] == tier] if tier else table[table["tier"] != "all"]
    if rows.empty:
        raise InputError(f"`tier` must be one of {', '.join(table['tier'].unique())}, got {tier!r}.")
    if rows["tier"].nunique() > 1:  # limits the number of curves
        rows = rows[rows["scenario"].isin(["unchanged", "one"])]
    scenarios = rows.set_index("k").groupby(["tier", "scenario", "fails", "broken"], sort=False)
    for (curve_tier, scenario, rate, broken_count), curve in scenarios:
        prefix = "" if tier else f"{curve_tier}: "
        if scenario == "unchanged":
            yield f"{prefix}false block", curve, "blocked", "--"
        else:
            effect = (
                "all cases: pass rate decrease"
                if scenario == "all"
                else f"{format_count(broken_count, 'case')}: failure rate"
            )
            yield f"{prefix}{effect} {100 * rate:g}%", curve, "named", "-"
