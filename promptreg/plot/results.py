"""Plots of trials, diffs and baseline history."""

from collections import Counter, defaultdict
from itertools import batched, cycle
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from .._utils import format_count, get_field, to_text
from .._utils.formatting import format_points
from ..comparison.diff import COUNT_COLUMNS, build_diff_frame, compute_diff_columns, sort_worst_first
from ..comparison.pairing import ERROR, ArmRuns, pair_frames
from ..comparison.rates import compute_kind_changes
from ..core import TIERS, CaseStatus, Change, Reply
from ..errors import InputError
from . import style
from .style import BETTER, NEUTRAL, WORSE

_MAX_TRIALS, _MAX_DATE_TICKS = 25, 5
_OUTCOME_STYLES = {1: ("o", BETTER, "passed"), 0: ("X", WORSE, "failed"), ERROR: ("_", NEUTRAL, "error")}
_SIGN_STYLES = {-1.0: ("<", WORSE, "worse"), 0.0: ("o", NEUTRAL, "same"), 1.0: (">", BETTER, "better")}


def flips(changes: Any, cand: pd.DataFrame | None = None, *, most: int = 30, ax: Axes | None = None) -> Axes:
    """Plot each changed case's pass rate in both arms, by tier and worst first.

    A verdict's wording-sensitive regressions have hollow markers, and follow those that are specific to the change.

    Parameters
    ----------
    changes, cand : DataFrame or Verdict
        The result of `diff`, a verdict, or the baseline and candidate run frames.
    most : int
        The maximum number of cases.
    """
    cases = _to_diff_frame(changes, cand)
    changed = cases[cases["delta"].fillna(0) != 0]
    changed = changed.assign(is_better=changed["delta"] > 0, tier_index=changed["tier"].map(TIERS.index))
    changed = changed.assign(wording_sensitive=changed.get("wording_sensitive", False))
    changed = changed.sort_values(["is_better", "tier_index", "wording_sensitive", "delta"])
    # Rows are reserved for each tier's worst cases, so that one tier cannot fill the plot.
    is_reserved = ~changed["is_better"] & (changed.groupby("tier_index").cumcount() < most // (2 * len(TIERS)))
    shown = pd.concat([changed[is_reserved], changed[~is_reserved]]).head(most)
    shown = shown.sort_values(["tier_index", "is_better", "wording_sensitive", "delta"])
    ax = style.prepare_axes(ax, 2.1 + 0.24 * (max(len(shown), 1) + shown["tier"].nunique()))
    row_labels: list[str] = []
    for tier, rows in shown.assign(label=style.shorten_labels(shown["case_id"])).groupby("tier", sort=False):
        location = (0, len(row_labels)), (-7, 0), ax.get_yaxis_transform(), "offset points"
        ax.annotate(f"{tier} tier", *location, ha="right", va="center", fontweight="bold")
        row_labels.append("")
        for row, case in enumerate(rows.itertuples(), len(row_labels)):
            base_rate, cand_rate = case.base_passes / case.base_runs, case.cand_passes / case.cand_runs
            marker, color, _ = _SIGN_STYLES[np.sign(case.delta)]
            ax.plot([base_rate, cand_rate], [row, row], color=color, lw=2, ls=":" if case.wording_sensitive else "-")
            ax.plot(base_rate, row, "o", color=NEUTRAL)
            ax.plot(cand_rate, row, marker, color=color, markersize=8, mfc="white" if case.wording_sensitive else color)
            counts = f"{case.base_passes}/{case.base_runs} → {case.cand_passes}/{case.cand_runs}"
            style.annotate_row(ax, row, counts + ("  confirmed" if getattr(case, "confirmed", False) else ""))
            row_labels.append(case.label)
    style.set_row_labels(ax, row_labels, "No case changed")
    ax.set(xlim=(-0.04, 1.04), xlabel="Pass rate")
    style.set_percent_ticks(ax.xaxis)
    entries = [("o", NEUTRAL, "baseline"), ("<", WORSE, "candidate: worse"), (">", BETTER, "candidate: better")]
    handles = [style.create_handle(*entry) for entry in entries]
    if sensitive_count := int(changed["wording_sensitive"].sum()):
        handles.append(style.create_handle("<", WORSE, "wording-sensitive", "none"))
    style.add_legend(ax, handles)
    better_count = int(changed["is_better"].sum())
    title = f"{len(changed) - better_count:,} of {format_count(len(cases), 'case')} worse, {better_count:,} better"
    omitted = cases[~cases.index.isin(shown.index)]
    categories = [
        row.status if getattr(row, "status", None) == CaseStatus.NOT_CONFIRMED else row.change
        for row in omitted.itertuples()
    ]
    note = f"Neutral rewrites of the baseline also break {sensitive_count:,} of the worse cases. " * bool(
        sensitive_count
    )
    style.set_title(ax, title, note + style.format_omitted(categories), cases)
    return ax


def kinds(changes: Any, cand: pd.DataFrame | None = None, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the change in pass rate of up to `most` kinds, with 95% intervals. The parameters are as for `flips`."""
    cases = _to_diff_frame(changes, cand)
    by_kind = compute_kind_changes(cases.itertuples())
    selected = set(sorted(by_kind, key=lambda kind: by_kind[kind].delta == 0)[:most])
    shown = {kind: change for kind, change in by_kind.items() if kind in selected}
    ax = style.prepare_axes(ax, 2.4 + 0.3 * max(len(shown), 1))
    ax.axvline(0, color=NEUTRAL, linewidth=1)
    for row, change in enumerate(shown.values()):
        (marker, color, _), (low, high) = _SIGN_STYLES[np.sign(change.delta)], change.interval
        ax.plot([100 * low, 100 * high], [row, row], color=color, linewidth=2, marker="|")
        fill_style = "full" if high < 0 or low > 0 else "none"
        ax.plot(100 * change.delta, row, marker, color=color, markersize=9, fillstyle=fill_style)
        counts = f"{change.worse_count:,} worse, {change.better_count:,} better"
        style.annotate_row(ax, row, f"{format_points(change.delta)}  ({counts})")
    named = zip(style.shorten_labels(shown, 24), shown.values(), strict=True)
    style.set_row_labels(ax, [f"{name} ({change.case_count:,})" for name, change in named], "No case could be compared")
    entries = [_SIGN_STYLES[-1], _SIGN_STYLES[1], ("o", NEUTRAL, "hollow: not significant", "none")]
    style.add_legend(ax, [style.create_handle(*entry) for entry in entries])
    ax.set(xlabel="Change in pass rate (points), with 95% interval", ylabel="Kind (cases)")
    ax.xaxis.grid(color=NEUTRAL, alpha=0.25)
    worse = [change for change in by_kind.values() if change.delta < 0]
    title = f"{len(worse):,} of {format_count(len(by_kind), 'kind')} worse"
    title += f", {sum(change.interval[1] < 0 for change in worse):,} significantly" if worse else ""
    omitted = (_SIGN_STYLES[np.sign(change.delta)][2] for kind, change in by_kind.items() if kind not in shown)
    style.set_title(ax, title, style.format_omitted(omitted), cases)
    return ax


def _to_diff_frame(changes: Any, cand: pd.DataFrame | None) -> pd.DataFrame:
    cases = getattr(changes, "cases", changes) if cand is None else build_diff_frame(pair_frames(changes, cand))
    if not isinstance(cases, pd.DataFrame) or not {"case_id", "tier", "change", "delta", *COUNT_COLUMNS} <= set(cases):
        raise InputError("`changes` must be the result of `diff`, a verdict, or the first of two run frames.")
    return cases


def grid(base: pd.DataFrame, cand: pd.DataFrame | None = None, *, most: int = 30, ax: Axes | None = None) -> Axes:
    """Plot each trial of up to `most` changed or failing cases, from the run frame `base` and, optionally, `cand`."""
    paired = pair_frames(base, base if cand is None else cand)
    cases = pd.DataFrame(compute_diff_columns(paired)).sort_values("cand_passes", kind="stable")
    cases = cases.iloc[sort_worst_first(dict(cases.items()))]
    is_same = cases["change"] == Change.SAME
    has_failures = (cases["cand_passes"] < cases["cand_runs"]) | (cases["cand_errors"] + cases["base_errors"] > 0)
    shown = pd.concat([cases[~is_same], cases[is_same & has_failures]]).head(most)
    arm_labels = ["Trials"] if cand is None else ["Baseline trials", "Candidate trials"]
    outcomes = paired.outcomes.passed[-len(arm_labels) :, shown.index]
    trial_count = min(outcomes.shape[2], _MAX_TRIALS)
    arm_offsets = np.arange(len(arm_labels)) * (trial_count + 1)
    ax = style.prepare_axes(ax, 2.2 + 0.22 * max(len(shown), 1))
    for offset, arm_outcomes in zip(arm_offsets, outcomes[:, :, :trial_count], strict=True):
        for outcome, (marker, color, _) in _OUTCOME_STYLES.items():
            rows, columns = np.nonzero(arm_outcomes == outcome)
            ax.plot(columns + offset, rows, marker, color=color, markersize=5 if outcome == 1 else 7)
    for row, case in enumerate(shown.itertuples()):
        base_counts = "" if cand is None else f"{case.base_passes}/{case.base_runs} → "
        style.annotate_row(ax, row, f"{base_counts}{case.cand_passes}/{case.cand_runs}")
    style.set_row_labels(ax, style.shorten_labels(shown["case_id"]), "Every trial passed")
    ax.set_xticks(arm_offsets + (trial_count - 1) / 2, arm_labels)
    ax.tick_params(axis="x", length=0)
    ax.set_xlim(-0.7, arm_offsets[-1] + trial_count - 0.3)
    if cand is not None and len(shown):
        ax.axvline(trial_count, color=NEUTRAL, linewidth=1)
    style.add_legend(ax, [style.create_handle(*entry) for entry in _OUTCOME_STYLES.values()])
    categories = cases["change"].mask(is_same, np.where(has_failures, "with failures", "always passing"))
    note = style.format_omitted(categories.drop(shown.index))
    note += f" Only the first {trial_count} trials are shown." if trial_count < outcomes.shape[2] else ""
    style.set_title(ax, f"Trials of {len(shown):,} of {format_count(len(cases), 'case')}", note, cases)
    return ax


def labels(
    base: pd.DataFrame, cand: pd.DataFrame, field: str | None = None, *, most: int = 15, ax: Axes | None = None
) -> Axes:
    """Plot the number of trials that changed from one label to another, most failures first.

    Parameters
    ----------
    base, cand : DataFrame
        Run frames with an `output` column.
    field : str, optional
        The field of a JSON output that holds the label. Defaults to the first string field.
    most : int
        The maximum number of transitions.
    """
    paired = pair_frames(base, cand)
    base_labels, cand_labels = (_extract_case_labels(arm, field) for arm in paired.arms)
    transitions: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])  # failing and passing trials
    total_count = 0
    for case_index in base_labels.keys() & cand_labels.keys():
        # Trials are unpaired, so only a change in a label's frequency is a transition.
        trial_count = min(len(base_labels[case_index]), len(cand_labels[case_index]))
        total_count += trial_count
        base_trials, cand_trials = base_labels[case_index][:trial_count], cand_labels[case_index][:trial_count]
        base_counts, cand_counts = (Counter(label for label, _ in trials) for trials in (base_trials, cand_trials))
        failure_counts = Counter(label for label, passed in cand_trials if not passed)
        removed, added = base_counts - cand_counts, cand_counts - base_counts
        for source, target in zip(removed.elements(), added.elements(), strict=True):
            transitions[source, target][0 if failure_counts[target] > 0 else 1] += 1
            failure_counts[target] -= 1
    shown = sorted(transitions, key=lambda pair: (-transitions[pair][0], -transitions[pair][1], pair))[:most]
    failures, passes = np.reshape([transitions[pair] for pair in shown], (-1, 2)).T
    ax = style.prepare_axes(ax, 2.2 + 0.28 * max(len(shown), 1))
    ax.barh(range(len(shown)), failures, color=WORSE, hatch="//", label="candidate output fails")
    ax.barh(range(len(shown)), passes, left=failures, color=BETTER, label="candidate output passes")
    for row, count in enumerate(failures + passes):
        style.annotate_row(ax, row, f"{count:,}")
    names = style.shorten_labels((label for pair in shown for label in pair), 20)
    style.set_row_labels(ax, [" → ".join(pair) for pair in batched(names, 2, strict=True)], "No label changed")
    ax.set(xlabel="Trials", xlim=(0, (failures + passes).max(initial=1)))
    ax.locator_params(axis="x", integer=True)
    if shown:
        style.add_legend(ax)
    note = f"Not shown: {format_count(len(transitions) - most, 'other transition')}." if len(transitions) > most else ""
    title = f"{sum(map(sum, transitions.values())):,} of {format_count(total_count, 'trial')} changed label"
    style.set_title(ax, title, note, pd.DataFrame({"model": paired.cand.trials.model}))
    return ax


def _extract_case_labels(arm: ArmRuns, field: str | None) -> dict[int, list[tuple[str, bool]]]:
    """Return the label and outcome of each scored trial, by case index."""
    outputs = pd.Series(arm.trials.output[arm.is_scored])
    if len(outputs) and outputs.isna().all():
        raise InputError("`base` and `cand` must be run frames with an `output` column.")
    outputs = outputs.fillna("").astype(str)
    output_labels = {output: _extract_label(Reply(output), field) for output in outputs.unique()}
    if field and not any(output_labels.values()):
        raise InputError(f"`field` must be a field of the JSON outputs, got {field!r}.")
    case_labels = defaultdict(list)
    for row, output in zip(np.flatnonzero(arm.is_scored), outputs, strict=True):
        case_labels[arm.case_indices[row]].append((output_labels[output] or "(none)", bool(arm.trials.passed[row])))
    return case_labels


def _extract_label(reply: Reply, field: str | None) -> str:
    value = reply.answer
    if field:
        try:
            value = get_field(reply.data, field)
        except LookupError:
            return ""
    elif isinstance(reply.data, dict):
        value = next((item for item in reply.data.values() if isinstance(item, str)), value)
    return to_text(value).strip().casefold()


def history(table: pd.DataFrame, *, most: int = 6, ax: Axes | None = None) -> Axes:
    """Plot `table`, the result of `promptreg.history`, for the `most` kinds with the largest decrease in pass rate."""
    if not isinstance(table, pd.DataFrame) or not {"version", "created", "name", "kind", "pass_rate"} <= set(table):
        raise InputError("`table` must be the result of `history`.")
    ax = style.prepare_axes(ax, 4.6)
    rates = table.pivot(index="version", columns="kind", values="pass_rate")
    shown = (rates.ffill().iloc[-1] - rates.bfill().iloc[0]).sort_values(kind="stable").index[:most]
    names = style.shorten_labels(shown)
    for index, (kind, (color, marker)) in enumerate(zip(shown, cycle(style.SERIES_STYLES))):
        size = max(11 - 1.5 * index, 4)  # hollow markers of decreasing size keep equal rates visible
        ax.plot(rates[kind], color=color, marker=marker, ms=size, fillstyle="none", label=names[index], clip_on=False)
    versions = table.drop_duplicates("version")
    ticks = versions.iloc[:: -max(1, ceil(len(versions) / _MAX_DATE_TICKS))]
    tick_labels = zip(style.shorten_labels(ticks["name"], 16), ticks["created"], strict=True)
    ax.set_xticks(ticks["version"], [f"{name}\n{created[:10]}" for name, created in tick_labels], fontsize="small")
    ax.set(ylim=(max(0, min(0.9, rates[shown].min().min() - 0.05)), 1), xlabel="Baseline", ylabel="Pass rate")
    style.set_percent_ticks(ax.yaxis)
    style.add_legend(ax, list(ax.lines), 2 if any(len(name) > 16 for name in names) else 4, offset_inches=0.65)
    omitted_count = len(rates.columns) - len(shown)
    note = f"Not shown: {format_count(omitted_count, 'kind')} with no larger decrease." if omitted_count else ""
    style.set_title(ax, f"Pass rate by kind over {format_count(len(versions), 'baseline')}", note, table)
    return ax
