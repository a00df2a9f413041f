"""A suite: cases with their checks and policy."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

lazy import pandas as pd

from .._utils import FileReader, PathLike, format_count, format_list, format_percent, hash_value, normalize_key, to_list
from .._utils.formatting import suggest_choice
from .._utils.parsing import read_data
from .._utils.validation import validate
from ..checks.factory import parse_checks
from ..core import TIERS, Case
from ..errors import InputError, SuiteError, raise_errors_as
from .cases import COLUMNS, build_cases
from .policy import MAX_K, Policy
from .tables import DOCUMENT_SUFFIXES, Row, read_rows, rename_columns, to_rows
lazy from .._utils import html
lazy from . import importers, promptfoo
lazy from .health import build_health_frame

type SuiteLike = Suite | PathLike | pd.DataFrame
type TrialCounts = int | Mapping[str, int] | None
type Selection = str | Iterable[str] | None

_EXPECTED_ALIASES = ("ideal", "target")  # in OpenAI Evals and Inspect
_PYDANTIC_EVALS_KEYS = {"cases", "name", "evaluators", "report_evaluators", "$schema"}
_MAX_DISPLAY_ROWS = 20


class Suite:
    """Cases with their checks and policy.

    Parameters
    ----------
    cases : DataFrame, list of dict, str or Path
    **policy
        The other keys of ``suite.yaml``, such as ``checks`` and ``tiers``.
    """

    def __init__(self, cases: Any, **policy: Any) -> None:
        self._initialize({"cases": cases, **policy}, "the suite", Path(), FileReader())
        self.sources.clear()  # the policy is not in a file

    @raise_errors_as(SuiteError)
    def _initialize(self, settings: dict[str, Any], name: str, directory: Path, reader: FileReader) -> None:
        self.name, self.directory, self.sources = name, directory, reader.sources
        self.path: Path | None = None
        self.partial: str | None = None  # describes how the suite was restricted
        self.policy = policy = validate(Policy, settings, name)
        self.k = {tier: policy.tiers[tier].k for tier in TIERS}
        path = directory / policy.cases if isinstance(policy.cases, str | Path) else None
        rows = _read_case_file(path, reader, policy) if path else to_rows(policy.cases, name)
        if not (rows := _resolve_expected_alias(rename_columns(rows, policy.columns, name))):
            raise SuiteError(f"{name}: there are no cases. Add some, each with `input` and `expected`.")
        parse = partial(parse_checks, reader=reader, judge_defaults=policy.judge)
        parse_case_checks = partial(parse, directory=path.parent if path else directory)
        self._cases = build_cases(rows, parse(policy.checks, name, directory), parse_case_checks, policy, name)
        _validate_references(policy, self._cases, name)

    @classmethod
    def load(cls, path: PathLike, **settings: Any) -> Suite:
        """Read a suite from a file.

        Parameters
        ----------
        path : str or Path
            A ``suite.yaml``, or a case file, which gets the default policy.
        **settings
            Keys of ``suite.yaml``, such as ``columns`` and ``sheet``.
        """
        suite = read_suite(Path(path), FileReader(), settings)
        if settings:  # `verify` cannot check settings that are not in a file
            suite.path, suite.sources = None, {}
        return suite

    @property
    def cases(self) -> pd.DataFrame:
        """One row per case. `tier` is the effective tier, which is `report` for a quarantined case."""
        attributes = {name: name for name in COLUMNS} | {"checks": "raw_checks"}
        rows = [{name: getattr(case, key) for name, key in attributes.items()} | case.variables for case in self]
        frame = pd.DataFrame(rows, dtype=object)  # otherwise a missing value converts 7 to 7.0
        unused = [name for name in ("checks", "group", "fixtures") if frame[name].isna().all()]
        return frame.drop(columns=unused if any(case.turns for case in self) else [*unused, "turns"])

    def health(self, runs: pd.DataFrame | None = None) -> pd.DataFrame:
        """Report coverage gaps in the suite, and suggest cases for a smoke test.

        Parameters
        ----------
        runs : DataFrame or Baseline, optional
            Trials from which to find the cases that always fail.

        Returns
        -------
        DataFrame
            One row per finding, with the columns ``finding``, ``detail`` and ``cases``.
        """
        return build_health_frame(self._cases, self.policy, runs)

    @property
    def hash(self) -> str:
        cases = sorted([case.id, case.input_hash, case.checks_hash, case.kind, case.tier] for case in self)
        return hash_value([cases, self.policy.model_dump(exclude={"cases", "checks", "columns", "sheet", "judge"})])

    def select_trials(self, select: Selection = None, k: TrialCounts = None) -> Suite:
        """Return a copy with `k` trials per case, and only the cases that `select` names by tag, kind, tier or id."""
        suite = copy.copy(self)
        suite.k = self.k | _parse_trial_counts(k)
        for tier in ("block", "gate"):
            settings = self.policy.tiers[tier]
            is_required = self.path or "k" in settings.model_fields_set  # `verify` applies the default k to a file
            if is_required and suite.k[tier] < settings.k and any(c.tier == tier for c in self):
                suite.partial = f"the {tier} tier ran with k={suite.k[tier]}, but the suite requires k={settings.k}"
        return suite if select is None else suite.select_cases(_select_ids(self, select))

    def select_cases(self, ids: Iterable[str]) -> Suite:
        """Return a copy with only the cases in `ids`."""
        suite, selected_ids = copy.copy(self), set(ids)
        suite._cases = [case for case in self if case.id in selected_ids]
        if len(suite) < len(self):
            suite.partial = f"only {len(suite):,} of {format_count(len(self), 'case')} were selected"
        return suite

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)

    def __len__(self) -> int:
        return len(self._cases)

    def __repr__(self) -> str:
        counts = Counter(case.tier for case in self)
        tiers = format_list(f"{counts[tier]} {tier} at k={self.k[tier]}" for tier in TIERS if counts[tier])
        return f"<Suite {self.name}: {tiers}>"

    def _repr_html_(self) -> str:
        groups, rows = defaultdict(list), []
        for case in sorted(self, key=lambda case: (TIERS.index(case.tier), case.kind)):
            groups[case.tier, case.kind].append(case)
        for (tier, kind), cases in groups.items():
            names = dict.fromkeys(c.name + " (critical)" * c.critical for case in cases for c in case.checks)
            rows.append([tier, kind, f"{len(cases):,}", str(self.k[tier]), format_list(names, 5)])
        gate, hidden_count = self.policy.tiers.gate, len(rows) - _MAX_DISPLAY_ROWS
        bar = f", and its bar is {format_percent(gate.bar)}" if gate.bar else ""
        quarantines = [f"{case_id} until {entry.expires}" for case_id, entry in self.policy.quarantine.items()]
        held_out_count = sum(case.is_held_out for case in self)
        notes = [
            hidden_count > 0 and f"Not shown: {format_count(hidden_count, 'more row')}. See `.cases`.",
            f"The gate tier's margin is {format_percent(gate.margin)}{bar}.",
            quarantines and f"Quarantined: {format_list(quarantines)}.",
            held_out_count and f"Held out from `explore`: {format_count(held_out_count, 'case')}.",
            self.policy.metrics and f"Metrics: {format_list(self.policy.metrics)}.",
        ]
        title = html.render_paragraph(f"Suite: {self.name}, {format_count(len(self), 'case')}", is_bold=True)
        table = html.render_table(["Tier", "Kind", "Cases", "k", "Checks"], rows[:_MAX_DISPLAY_ROWS])
        return html.wrap_fragment(title + table + html.render_list(str(note) for note in notes if note))


def load_suite(suite: SuiteLike) -> Suite:
    if isinstance(suite, Suite):
        return suite
    return Suite.load(suite) if isinstance(suite, str | Path) else Suite(suite)


@raise_errors_as(SuiteError)
def read_suite(path: Path, reader: FileReader, overrides: Mapping[str, Any] | None = None) -> Suite:
    suite = Suite.__new__(Suite)
    suite._initialize({**_read_settings(path, reader), **(overrides or {})}, str(path), path.parent, reader)
    suite.path = path.absolute()
    return suite


def read_policy(path: Path) -> Policy:
    """Read a suite's policy without building its cases, which would import its Python checks."""
    return validate(Policy, _read_settings(path, FileReader()), str(path))


def _read_settings(path: Path, reader: FileReader) -> dict[str, Any]:
    data = read_data(path, reader) if path.suffix.lower() in DOCUMENT_SUFFIXES else None
    is_suite_file = isinstance(data, dict) and "tests" not in data and not _is_pydantic_evals_dataset(data)
    settings: Any = data if is_suite_file else {"cases": path.name}
    if "cases" not in map(normalize_key, settings):
        raise SuiteError(f"{path}: cases is required. Add a line such as `cases: cases.csv`.")
    return settings


def _read_case_file(path: Path, reader: FileReader, policy: Policy) -> list[Row]:
    """Read a case file, loading an importer only if the file has another tool's format."""
    data = read_data(path, reader) if path.suffix.lower() in DOCUMENT_SUFFIXES and policy.sheet is None else None
    if isinstance(data, dict) and "tests" in data:
        return promptfoo.import_config(data, path, reader)
    if isinstance(data, dict) and _is_pydantic_evals_dataset(data):
        return importers.import_pydantic_evals(data, path)
    known_columns = {*COLUMNS, *_EXPECTED_ALIASES, *map(normalize_key, policy.columns.values())}
    rows = read_rows(path, reader, known_columns, policy.sheet)
    is_promptfoo = any(
        normalize_key(key).startswith("__expected") or (key in ("vars", "assert") and isinstance(value, dict | list))
        for row in rows
        for key, value in row.values.items()
    )
    return promptfoo.Importer({}, path, reader).convert_tests(rows) if is_promptfoo else rows


def _is_pydantic_evals_dataset(data: dict[str, Any]) -> bool:
    is_candidate = data.keys() <= _PYDANTIC_EVALS_KEYS and isinstance(data.get("cases"), list)
    return is_candidate and any(isinstance(case, dict) and "inputs" in case for case in data["cases"])


def _resolve_expected_alias(rows: list[Row]) -> list[Row]:
    titles = {normalize_key(title): title for row in rows for title in row.values}
    alias = next((titles[name] for name in _EXPECTED_ALIASES if name in titles), None)
    if not alias or "input" not in titles or any(name.partition(".")[0] == "expected" for name in titles):
        return rows
    return [importers.import_sample(row, alias) for row in rows]


def _validate_references(policy: Policy, cases: list[Case], name: str) -> None:
    """Raise SuiteError if `policy` references a kind or an id that no case has."""
    kinds, ids = {case.kind.casefold() for case in cases}, {case.id for case in cases}
    references = {f"tiers.{tier}": policy.tiers[tier].kinds for tier in TIERS}
    references |= {f"metrics.{key}": metric.kinds for key, metric in policy.metrics.items()}
    references |= {"slices.kinds": list(policy.slices.kinds), "budgets.kinds": list(policy.budgets.kinds)}
    for key, referenced_kinds in references.items():
        for kind in referenced_kinds:
            if kind.casefold() not in kinds:
                raise SuiteError(f"{name}, {key}: no case has the kind {kind!r}. {suggest_choice(kind, sorted(kinds))}")
    for case_id in policy.quarantine.keys() - ids:
        raise SuiteError(f"{name}, quarantine: no case has the id {case_id!r}. {suggest_choice(case_id, sorted(ids))}")


def _parse_trial_counts(k: TrialCounts) -> dict[str, int]:
    counts: Mapping[str, Any] = {} if k is None else k if isinstance(k, Mapping) else dict.fromkeys(TIERS, k)
    for tier, count in counts.items():
        if tier not in TIERS:
            raise InputError(f"k: tier must be one of {format_list(TIERS)}, got {tier!r}")
        if isinstance(count, bool) or not hasattr(count, "__index__") or not 1 <= count <= MAX_K:
            raise InputError(f"k must be an integer from 1 to {MAX_K:,}, got {count!r}")
    return {tier: int(count) for tier, count in counts.items()}


def _select_ids(suite: Suite, select: str | Iterable[str]) -> list[str]:
    labels_by_id = {case.id: set(map(str.casefold, (case.id, case.kind, case.tier, *case.tags))) for case in suite}
    known, selected = set().union(*labels_by_id.values()), set()
    for item in to_list(select):
        text = str(item).casefold()
        selected |= {text} if text in known else {part.strip() for part in text.split(",")}
    for label in sorted(selected - known) if selected else [""]:
        suggestion = suggest_choice(label, sorted(known))
        raise InputError(f"{suite.name}: no case has the tag, kind, tier or id {label!r}. {suggestion}")
    return [case_id for case_id, labels in labels_by_id.items() if labels & selected]
