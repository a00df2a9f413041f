"""`Verdict`: the public result of a gate."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

lazy import pandas as pd

from .._utils import PathLike
from ..core import Decision
from ..reports.verdict import build_verdict_report
from ..storage.verdict import (
    MetricResult,
    PassRateChange,
    Reason,
    Usage,
    VerdictRecord,
    read_verdict,
    redact_verdict,
    write_verdict,
)
lazy from ..reports.html import render_html, render_page
lazy from ..reports.junit import render_junit
lazy from ..reports.markdown import render_markdown
lazy from ..reports.terminal import render_terminal


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """A decision with its reasons and evidence. It displays as a report.

    Attributes
    ----------
    decision : Decision
        PASS, WARN, BLOCK or INCONCLUSIVE.
    exit_code : int
        0 for PASS and WARN, 1 for BLOCK, 3 for INCONCLUSIVE.
    reasons : list
        Most severe first, each with ``rule``, ``decision``, ``message`` and ``cases``. Empty for PASS.
    cases : DataFrame
        The columns of `diff`, with ``confirmed``, ``status``, ``wording_sensitive`` and the ``confirm_*`` counts.
        Worst first.
    pass_rate_change
        ``delta`` over the gated cases, its 95% interval from ``low`` to ``high``, and the ``conclusion`` that the
        interval supports: "better", "no_worse_than_margin" or None. None if no gated case was compared.
    metrics, usage
        The suite's metrics in both arms, and the requests, tokens and cost of this verdict.
    """

    record: VerdictRecord

    @classmethod
    def load(cls, path: PathLike) -> Verdict:
        """Read a verdict file."""
        return cls(read_verdict(path))

    def save(self, path: PathLike) -> Path:
        """Write the JSON file that `promptreg verify` reads. The paths in it are relative to `path`."""
        return write_verdict(self.record, path)

    def redacted(self) -> Verdict:
        """Return a copy without inputs, outputs or error messages."""
        return Verdict(redact_verdict(self.record))

    def to_markdown(self) -> str:
        """Render the report for a pull request, within the size limit of a GitHub comment."""
        return render_markdown(build_verdict_report(self.record))

    def to_html(self) -> str:
        """Render the report as one self-contained page."""
        return render_page(build_verdict_report(self.record), f"{self.decision}: {self.record.candidate.name}")

    def to_junit(self) -> str:
        """Render a JUnit XML report with one test per case."""
        return render_junit(self.record)

    @property
    def decision(self) -> Decision:
        return self.record.decision

    @property
    def exit_code(self) -> int:
        return self.decision.exit_code

    @property
    def reasons(self) -> list[Reason]:
        return self.record.reasons

    @property
    def pass_rate_change(self) -> PassRateChange | None:
        return self.record.pass_rate_change

    @property
    def usage(self) -> Usage:
        return self.record.usage

    @property
    def metrics(self) -> list[MetricResult]:
        return self.record.metrics

    @cached_property
    def cases(self) -> pd.DataFrame:
        frame = pd.DataFrame([vars(case) for case in self.record.cases]).astype({"delta": float, "p_value": float})
        return frame.assign(**{name: frame[name].map(str, na_action="ignore") for name in ("change", "status")})

    def __bool__(self) -> bool:
        """Return whether the exit code is 0, so that `assert verdict, str(verdict)` is a test."""
        return self.exit_code == 0

    def __repr__(self) -> str:
        return render_terminal(build_verdict_report(self.record))

    def _repr_html_(self) -> str:
        return render_html(build_verdict_report(self.record))
