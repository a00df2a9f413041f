"""`calibrate`: measure a judge's agreement with labels."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from .._utils import format_list, suggest_choice
from ..core import Check, CheckResult, Judge, Reply, Sample
from ..errors import InputError
from ..reports.calibration import build_calibration_report
from ..reports.document import Document
from ..reports.html import render_html
from ..reports.terminal import render_terminal
from ..sampling.jobs import Job
from ..sampling.judging import judge_sample
from ..sampling.sampler import Sampler, SamplingOptions, accepts_sampling_options
from ..stats import compute_kappa, compute_wilson_interval
from ..storage.sidecars import Agreement, add_calibration
from ..suite.labels import LabelledOutput, read_labels
from ..suite.suite import Suite, SuiteLike, load_suite


@accepts_sampling_options
def calibrate(
    judge: Check | SuiteLike,
    labels: Any,
    *,
    name: str | None = None,
    repeats: int = 3,
    labelled_by: str | None = None,
    **options: Unpack[SamplingOptions],
) -> Calibration:
    """Compare a judge's grades with labels.

    Parameters
    ----------
    judge : Check, Suite, str or Path
        A judge check, or a suite that has one.
    labels : str, Path or DataFrame
        ``output`` and ``label`` (pass, fail, or a score on the judge's scale), with ``input`` or ``case_id``.
    name : str, optional
        The judge's name, if the suite has several.
    repeats : int
        Grades per output, to measure the judge's self-agreement.
    labelled_by : str, optional
        The source of the labels. The default is the ``labelled_by`` column.
    **options
        As for `run`.
    """
    if not isinstance(repeats, int) or not 1 <= repeats <= 100:
        raise InputError(f"repeats must be an integer from 1 to 100, got {repeats!r}.")
    suite = None if isinstance(judge, Check) else load_suite(judge)
    checks = [judge] if isinstance(judge, Check) else [check for case in suite or () for check in case.checks]
    check, grader = _select_judge(checks, name)
    items, excluded_count = read_labels(labels, grader, suite)
    occurrences, chains = Counter[str](), []
    with Sampler(**options) as sampler:
        provider = sampler.get_provider(grader.prompt, [suite.directory if suite else Path()])
        for item in items:
            occurrences[item.output] += 1  # identical outputs are judged separately
            samples = dict.fromkeys(range(repeats), Sample(Reply(item.output, context=item.retrieved_context)))
            job = Job(provider, {}, "", f"calibration#{occurrences[item.output]}", range(repeats), samples=samples)
            chains += [
                judge_sample(sampler, job, i, [check], item.check_context, {grader.hash: provider}) for i in samples
            ]
        results = [evaluation.results[check.name] for evaluation in sampler.run_chains(chains)]
    table = pd.DataFrame([_build_row(item, results[i * repeats : (i + 1) * repeats]) for i, item in enumerate(items)])
    if table["judge"].isna().all():
        raise InputError(f"The judge graded none of the outputs: {table['reason'][0]}. Check its model.")
    labellers = labelled_by or format_list(dict.fromkeys(filter(None, (item.labelled_by for item in items))))
    return Calibration(check.name, grader, table, labellers or "an unnamed labeller", suite, excluded_count)


def _select_judge(checks: list[Check], name: str | None) -> tuple[Check, Judge]:
    judges = {check.judge.hash: (check, check.judge) for check in checks if check.judge and not check.judge.is_pairwise}
    matches = [(check, judge) for check, judge in judges.values() if name in (None, check.name)]
    if not judges:
        raise InputError("There is no judge that grades single outputs. Add a `judge` check.")
    if len(matches) != 1:
        suggestion = suggest_choice(name, [check.name for check, _ in judges.values()])
        raise InputError(f"`name` must select one judge, got {len(matches)}. Give each its own name. {suggestion}")
    return matches[0]


def _build_row(item: LabelledOutput, results: list[CheckResult]) -> dict[str, Any]:
    """Build a row of `Calibration.table`. The first grade represents the judge, because a gate requests only one."""
    grades = [result for result in results if result.passed is not None]
    first = (grades or results)[0]
    row = {"id": item.id, "input": item.check_context.input, "output": item.output, "label": item.passed}
    passes = sum(bool(grade.passed) for grade in grades)
    return row | {"judge": first.passed, "judge_passes": passes, "judge_runs": len(grades), "reason": first.reason}


@dataclass(repr=False)
class Calibration:
    """A judge's agreement with labels. It displays as a report.

    Attributes
    ----------
    table : DataFrame
        One row per label. ``judge`` is missing if every request for that output was an error.
    summary : DataFrame
        One row per statistic, with its 95% interval and number of labels.
    disagreements : DataFrame
        The rows of `table` in which the judge contradicts the label.
    excluded_count : int
        The number of labels that were excluded because their ``case_id`` is not in the suite.
    """

    name: str
    _judge: Judge
    table: pd.DataFrame
    labelled_by: str
    _suite: Suite | None
    excluded_count: int = 0

    def __post_init__(self) -> None:
        graded = self.table[self.table["judge"].notna()]
        labels, grades = graded["label"].to_numpy(bool), graded["judge"].to_numpy(bool)
        confusion = np.bincount(2 * labels + grades, minlength=4).reshape(2, 2)
        self.false_passes, self.false_fails = int(confusion[0, 1]), int(confusion[1, 0])
        self.disagreements = graded[labels != grades].reset_index(drop=True)
        passes, counts = graded[graded["judge_runs"] > 1][["judge_passes", "judge_runs"]].to_numpy().T
        matching_pairs = 1 - 2 * passes * (counts - passes) / (counts * (counts - 1))
        rates = {"agreement": labels == grades, "false_pass_rate": grades[~labels], "false_fail_rate": ~grades[labels]}
        summary = pd.DataFrame.from_dict(
            {name: [pd.Series(v).mean(), len(v)] for name, v in (rates | {"self_agreement": matching_pairs}).items()},
            orient="index",
            columns=["value", "labels"],
        )
        low, high = compute_wilson_interval(*summary.to_numpy().T)
        self.summary = summary.assign(low=low, high=high)[["value", "low", "high", "labels"]]
        self.summary.loc["kappa"] = [*compute_kappa(confusion), len(graded)]
        self.summary = self.summary.astype({"labels": int})
        self.agreement, self.self_agreement, self.kappa = self.summary["value"][
            ["agreement", "self_agreement", "kappa"]
        ]

    def save(self, suite: SuiteLike | None = None) -> Path:
        """Store the result next to the suite file, so that verdicts report this judge's calibration."""
        target = self._suite if suite is None else load_suite(suite)
        if target is None or target.path is None:
            raise InputError("A calibration is stored next to a suite file. Pass that path to `save`.")
        return add_calibration(target.path, self._build_agreement())

    def _build_agreement(self) -> Agreement:
        kappa, low, high, label_count = (None if np.isnan(v) else round(v, 8) for v in self.summary.loc["kappa"])
        return Agreement(
            judge_hash=self._judge.hash,
            date=date.today(),
            labelled_by=self.labelled_by,
            labels=label_count,
            agreement=round(self.agreement, 4),
            kappa=kappa,
            kappa_low=low,
            kappa_high=high,
            false_passes=self.false_passes,
            false_fails=self.false_fails,
        )

    def _build_report(self) -> Document:
        model, ungraded_count = str(self._judge.prompt.model), int(self.table["judge"].isna().sum())
        agreement = self._build_agreement()
        return build_calibration_report(
            self.name, model, agreement, self.summary, self.disagreements, ungraded_count, self.excluded_count
        )

    def __repr__(self) -> str:
        return render_terminal(self._build_report())

    def _repr_html_(self) -> str:
        return render_html(self._build_report())
