"""Sliders for k, with the resulting power, false-block probability and usage."""

import base64
import io
from collections.abc import Mapping
from itertools import product
from math import isnan, nan

import pandas as pd
from ipywidgets import HTML, FloatSlider, Image, IntSlider
lazy from matplotlib.figure import Figure

from .._utils.formatting import format_cost, format_percent
from ..planning.forecast import UNCHANGED, Forecast, Scenario
from ..plot.planning import power as plot_power
from ..plot.style import NEUTRAL
from ..reports.document import Paragraph, Table
from ..suite.suite import SuiteLike
from .panel import LABELLED, Panel, create_row, render_blocks

_CURVE_K = {"block": (1, 2, 3, 5, 7, 10, 15, 20, 25, 30), "gate": (2, 10)}
_MAX_CURVE_CASES = 60  # a larger gate tier is simulated only at the selected values of k
_COLUMNS = ["tier", "k", "named", "false_block", "calls", "input_tokens", "output_tokens", "cost"]
_COLUMNS += ["named_low", "named_high", "false_block_low", "false_block_high"]
_HEADER = ["Tier", "k", "Power", "False block", "Requests", "Tokens", "Cost"]
_USAGE_NOTE = Paragraph(
    "Ranges are 95% intervals. Usage is for an unchanged prompt with a cached baseline, and includes the report tier. "
    "The first edit that the gate tier would block adds about one request per control and case."
)


def choose_k(
    baseline: pd.DataFrame,
    suite: SuiteLike | None = None,
    *,
    price: Mapping[str, float] | None = None,
    repeats: int = 200,
) -> KChooser:
    """Display sliders for each tier's k and for the effect size of a regression.

    Parameters
    ----------
    baseline, suite, price, repeats
        As for `power`.

    Returns
    -------
    KChooser
        A widget whose ``table`` holds the displayed values.
    """
    return KChooser(Forecast(baseline, suite, price, repeats, seed=0, is_detection_only=True))


class KChooser(Panel):
    def __init__(self, forecast: Forecast) -> None:
        self._forecast, options = forecast, {"continuous_update": False, **LABELLED}
        initial_k = {tier: forecast.policy.tiers[tier].k for tier in forecast.gated_tiers}
        self.k = {t: IntSlider(k, min=1, max=max(30, k), description=f"{t} k", **options) for t, k in initial_k.items()}
        options |= {"description": "Effect size", "readout_format": ".0%"}
        self.fails = FloatSlider(0.2, min=0.05, max=1, step=0.05, **options)
        self._figure = Figure(figsize=(7.5, 4.7))
        self._ax = self._figure.add_axes((0.1, 0.32, 0.87, 0.53))  # a layout engine would double the redraw time
        self._image, self._summary = Image(format="png", layout={"max_width": "750px"}), HTML()
        sliders = [*self.k.values(), self.fails]
        super().__init__([create_row(*sliders), self._summary, self._image])
        for slider in sliders:
            slider.observe(lambda change: self._update_view(), "value")
        self._update_view()

    def _update_view(self) -> None:
        forecast, scenario = self._forecast, Scenario(1, round(self.fails.value, 2))
        tier_k = {tier: slider.value for tier, slider in self.k.items()}
        unchanged = [forecast.estimate_tier(tier, k, UNCHANGED) for tier, k in tier_k.items()]
        powers = [forecast.estimate_tier(tier, k, scenario) for tier, k in tier_k.items()]
        frame = forecast.build_frame([*unchanged, forecast.estimate_all_tiers(tier_k)])
        frame = frame.assign(k=[*tier_k.values(), nan])
        named_columns = ["named", "named_low", "named_high"]
        frame[named_columns] = forecast.build_frame(powers)[named_columns]  # NaN for the whole gate
        self.table = frame.rename(columns=lambda name: name.replace("blocked", "false_block"))[_COLUMNS]
        rows = [_format_row(row) for row in self.table.itertuples()]
        self._summary.value = render_blocks(Table(_HEADER, rows), _USAGE_NOTE)
        self._draw_curves(tier_k, scenario)

    def _draw_curves(self, tier_k: dict[str, int], scenario: Scenario) -> None:
        forecast, scenarios = self._forecast, (scenario, UNCHANGED)
        for tier in tier_k:
            if tier == "block" or len(forecast.cases[tier]) <= _MAX_CURVE_CASES:
                for k, curve_scenario in product(_CURVE_K[tier], scenarios):
                    forecast.estimate_tier(tier, k, curve_scenario)
        estimates = [item for item in forecast.estimates.values() if item.tier in tier_k and item.scenario in scenarios]
        for artist in [*self._ax.lines, *self._ax.collections, *self._ax.texts]:  # Axes.clear would rebuild the ticks
            artist.remove()
        self._ax.relim()
        self._ax.autoscale()
        exact = [1 - (1 - scenario.effect_size) ** k for k in _CURVE_K["block"]]
        self._ax.plot(_CURVE_K["block"], exact, color=NEUTRAL, linewidth=5, alpha=0.3, label="any failure in k trials")
        selection = pd.DataFrame(tier_k.items(), columns=["tier", "k"])
        plot_power(forecast.build_frame(estimates).sort_values(["tier", "scenario"]), plan=selection, ax=self._ax)
        self._figure.savefig(buffer := io.BytesIO(), format="png", dpi=100, pil_kwargs={"compress_level": 3})
        self._image.value = buffer.getvalue()

    def _render_static(self) -> str:
        image = base64.b64encode(self._image.value).decode()
        return f'{self._summary.value}<img alt="Power against k" src="data:image/png;base64,{image}">'


def _format_estimate(row: pd.Series, column: str, digits: int) -> str:
    value, low, high = (format_percent(getattr(row, column + suffix), digits) for suffix in ("", "_low", "_high"))
    return value if low == high else f"{value} ({low} to {high})"


def _format_row(row: pd.Series) -> list[str]:
    tokens = row.input_tokens + row.output_tokens
    tier = (
        ["whole gate", "", ""] if row.tier == "all" else [row.tier, f"{row.k:.0f}", _format_estimate(row, "named", 0)]
    )
    usage = [f"{row.calls:,.0f}", "unknown" if isnan(tokens) else f"{tokens:,.0f}", format_cost(row.cost)]
    return [*tier, _format_estimate(row, "false_block", 1), *usage]
