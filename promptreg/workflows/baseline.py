"""`Baseline` and `history`: a target's recorded outputs, and their earlier versions."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Unpack

lazy import pandas as pd

from .. import __version__
from .._utils import FileReader, PathLike, check_writable, format_list
from .._utils.git import get_current_commit
from ..core import Prompt, Trial
from ..core.trial import REPLY_COLUMNS, RUN_COLUMNS
from ..errors import InputError, StorageError
from ..providers.target import Target, TargetLike, get_prompt, resolve_target
from ..reports.baseline import build_baseline_report, format_baseline_summary
from ..sampling.arm import Arm
from ..sampling.pipeline import sample_trials
from ..sampling.sampler import Sampler, SamplingOptions, accepts_sampling_options
from ..storage.baseline import BaselineHeader, BaselineRecord, StoredTrial, read_baseline, write_baseline
from ..storage.record import get_timestamp
from ..suite.suite import Selection, Suite, SuiteLike, TrialCounts, load_suite
from .run import run
lazy from ..reports.html import render_html
lazy from .summarize import summarize


class IncompleteBaselineError(InputError):
    """Requests failed, so some cases have no output to record."""


class Baseline:
    """A target's recorded outputs. It can be passed as a target, or in place of a run frame."""

    def __init__(self, record: BaselineRecord) -> None:
        self.record = record

    @classmethod
    @accepts_sampling_options
    def capture(
        cls,
        target: TargetLike,
        suite: SuiteLike,
        k: TrialCounts = None,
        *,
        select: Selection = None,
        anew: bool = False,
        dry_run: bool = False,
        **options: Unpack[SamplingOptions],
    ) -> Baseline:
        """Record a target's outputs, with one request per trial so that the trials are independent.

        Parameters
        ----------
        target, suite, k, select, dry_run, **options
            As for `run`.
        anew : bool
            Bypass the cache, for example after the model has drifted.
        """
        resolved, cases = resolve_target(target), load_suite(suite).select_trials(select, k)
        resolved = restore_target(resolved) if isinstance(resolved, BaselineRecord) else resolved
        with Sampler(dry_run, **options) as sampler:
            jobs = Arm(resolved, cases, sampler, allows_multi_choice=False, uses_cache=not anew).create_screening_jobs()
            trials = [_to_stored_trial(trial) for _, trials in sample_trials(sampler, jobs) for trial in trials]
            case_count = len({trial.case_id for trial in trials if trial.reply is not None})
            if is_complete := case_count == len(cases) and not sampler.scheduler.is_limit_reached:
                sampler.finish_resumable_runs()
        if not is_complete:
            [(error, _)] = Counter(trial.error for trial in trials if trial.error).most_common(1) or [("max_calls", 0)]
            case_ids = format_list(dict.fromkeys(trial.case_id for trial in trials if trial.passed is None))
            raise IncompleteBaselineError(f"No baseline was recorded: {case_ids} had errors ({error}). Run again.")
        return cls(BaselineRecord(_build_header(resolved, cases, trials), trials))

    @classmethod
    def load(cls, path: PathLike) -> Baseline:
        """Read a baseline file."""
        return cls(read_baseline(path))

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the baseline to `path`. With `overwrite`, an existing baseline there moves to its history."""
        if Path(path).exists():
            check_baseline_path(path, overwrite)
            _archive_baseline(Path(path))
        reader, written_path = FileReader(), write_baseline(self.record, path)
        reader.read_bytes(written_path)
        self.record = replace(self.record, path=written_path, sources=reader.sources)
        return written_path

    @property
    def prompt(self) -> Prompt | None:
        """The recorded prompt, or None for a function."""
        return self.record.prompt

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The run frame, scored again by the baseline's suite; as recorded if that file no longer exists."""
        record = self.record
        if record.header.suite and Path(record.header.suite).exists():
            return run(record, record.header.suite)
        constants = {"model": record.model, "target_hash": record.hash, "cached": True}
        rows = [
            dict(trial) | constants | {name: reply and get_value(reply) for name, get_value in REPLY_COLUMNS.items()}
            for trial in record.trials
            for reply in [trial.to_sample().reply]
        ]
        return pd.DataFrame(
            {name: pd.Series([r.get(name) for r in rows], dtype=c[0]) for name, c in RUN_COLUMNS.items()}
        )

    def __repr__(self) -> str:
        return f"<Baseline: {format_baseline_summary(self.record)}>"

    def _repr_html_(self) -> str:
        return render_html(build_baseline_report(self.record))


def history(path: PathLike, suite: SuiteLike | None = None) -> pd.DataFrame:
    """List every version of the baseline at `path`, oldest first.

    Parameters
    ----------
    path : str or Path
    suite : Suite, str or Path, optional
        The suite that scores every version. The default is the one that each was recorded on.

    Returns
    -------
    DataFrame
        One row per version and kind, with the columns of `summarize`. ``file`` can be passed to `Baseline.load`.
    """
    tables = []
    for version, file in enumerate([*sorted(Path(path).with_suffix(".history").glob("*.jsonl")), Path(path)], 1):
        baseline = Baseline.load(file)
        header = baseline.record.header
        labels = {"version": version, "created": header.created, "name": header.name, "model": baseline.record.model}
        labels |= {"approved_by": header.approval and header.approval.by, "commit": header.commit, "file": str(file)}
        table = summarize(baseline.runs if suite is None else run(baseline, suite), by="kind")
        tables.append(table.assign(**labels)[[*labels, *table]])
    return pd.concat(tables, ignore_index=True)


def check_baseline_path(path: PathLike, overwrite: bool) -> None:
    """Raise StorageError, before any request is sent, if a baseline cannot be saved at `path`."""
    check_writable(path)
    if Path(path).suffix.lower() != ".jsonl":
        raise StorageError(f"Baseline path must have the extension '.jsonl', got '{path}'.")
    if Path(path).exists():
        if not overwrite:
            raise StorageError(f"{path} already exists. Specify another file, or pass --overwrite (overwrite=True).")
        read_baseline(path)  # only a baseline can move to the history; any other file would be lost


def restore_target(baseline: BaselineRecord) -> Target:
    """Return the prompt or the importable function that `baseline` recorded."""
    if not baseline.prompt and ":" not in baseline.header.name:
        raise InputError(f"{baseline.name} recorded the function {baseline.header.name}. Pass it as the target.")
    return baseline.prompt or resolve_target(baseline.header.name)


def get_trial_counts(baseline: BaselineRecord, suite: Suite) -> dict[str, int]:
    """Return each tier's k: the suite's, or the baseline's if that is higher."""
    return {tier: max([k, *(t.trial + 1 for t in baseline.trials if t.tier == tier)]) for tier, k in suite.k.items()}


def _archive_baseline(path: Path) -> None:
    baseline, directory = read_baseline(path), path.with_suffix(".history")
    versions = [int(file.name[:4]) for file in directory.glob("[0-9][0-9][0-9][0-9]-*.jsonl")]
    name = f"{max(versions, default=0) + 1:04}-{baseline.header.created[:10]}.jsonl"
    write_baseline(baseline, directory / name, mode_source=path)


def _to_stored_trial(trial: Trial) -> StoredTrial:
    case, sample = trial.case, trial.sample
    return StoredTrial(
        case_id=case.id,
        trial=trial.index,
        kind=case.kind,
        tier=case.tier,
        passed=trial.passed,
        reply=sample.reply and sample.reply.to_dict(),
        error=sample.error and sample.error.message,
        served_model=sample.served_model,
        latency_s=sample.latency_s and round(sample.latency_s, 4),
        input_hash=trial.input_hash,
        checks_hash=case.checks_hash,
    )


def _build_header(target: Target, suite: Suite, trials: list[StoredTrial]) -> BaselineHeader:
    prompt = get_prompt(target)
    return BaselineHeader(
        created=get_timestamp(),
        commit=get_current_commit(suite.directory),
        promptreg=__version__,
        name=Path(target.name).name if prompt else target.name,
        hash=target.hash,
        hashes=target.hashes,
        text=prompt and prompt.text,
        settings=prompt.settings if prompt else {},
        served_models=sorted({trial.served_model for trial in trials if trial.served_model}),
        suite=suite.path and str(suite.path.absolute()),
        suite_hash=suite.hash,
        runs=len(trials),
    )
