"""`migration_note`: the written comparison for a model switch."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from .._utils import PathLike, to_list, write_text
from ..comparison.pairing import PairedRuns, pair_frames
from ..comparison.summary import OutputSummary, summarize_outputs
from ..core import Prompt
from ..core.table import TrialTable
from ..core.trial import build_run_frame
from ..decision.control_sources import RecordedControlSource
from ..decision.rules import apply_decision_rules
from ..errors import InputError, redact_errors
from ..providers.base import UnsupportedParameterError
from ..providers.pricing import compute_cost
from ..providers.target import Target, TargetLike, get_prompt, is_target_spec, resolve_target
from ..reports.markdown import render_markdown
from ..reports.migration import MigrationCandidate, build_migration_report
from ..sampling.sampler import Sampler, SamplingOptions, accepts_sampling_options
from ..storage.verdict import VerdictRecord
from ..suite.suite import Selection, Suite, SuiteLike, TrialCounts, load_suite
from .gate import run_comparison
from .run import iter_trials
from .verdict import Verdict
from .verdict_builder import build_verdict

type ArmLike = TargetLike | pd.DataFrame

_PARAMETER_ALIASES = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}


class Note(str):
    """Markdown text that displays as Markdown. `verdicts` has each candidate's verdict, by name."""

    verdicts: dict[str, Verdict]

    def save(self, path: PathLike) -> Path:
        return write_text(path, self)

    def _repr_markdown_(self) -> str:
        return str(self)


@accepts_sampling_options
def migration_note(
    old: ArmLike,
    new: ArmLike | Iterable[ArmLike] | Mapping[str, ArmLike],
    suite: SuiteLike | None = None,
    k: TrialCounts = None,
    *,
    select: Selection = None,
    controls: Sequence[ArmLike] | None = None,
    redact: bool = False,
    **options: Unpack[SamplingOptions],
) -> Note:
    """Gate one or more candidates against a baseline, and write a note that recommends one or none.

    Parameters
    ----------
    old : target or DataFrame
    new : target, DataFrame or str, or a list or dict of them
        A model name means the baseline's prompt on that model. An unsupported parameter is adapted, and reported.
    controls : list of targets or DataFrames, optional
        Meaning-preserving rewrites of `old`: as for `gate`, or as for `decide` if either arm is a frame.
    redact : bool
        Omit inputs and outputs.
    suite, k, select, **options
        As for `run`. `suite` is optional if all arms are frames.
    """
    cases = None if suite is None else load_suite(suite).select_trials(select, k)
    base = old if isinstance(old, pd.DataFrame) else resolve_target(old)
    prompt = None if isinstance(base, pd.DataFrame) else get_prompt(base)
    items = (
        new.items()
        if isinstance(new, Mapping)
        else [("", arm) for arm in (new if isinstance(new, list | tuple) else [new])]
    )
    if not (arms := [(name, _resolve_candidate(arm, prompt)) for name, arm in items]):
        raise InputError("`new` must have at least one candidate.")
    control_arms = None
    if controls is not None:
        controls = [controls] if isinstance(controls, pd.DataFrame) else to_list(controls)
        control_arms = [_resolve_candidate(control, None) for control in controls]
    candidates: dict[str, MigrationCandidate] = {}
    for name, cand in arms:
        with redact_errors(redact), Sampler(**options) as sampler:  # one each, so that each verdict has its own usage
            verdict, paired, cand, adaptations = _compare_with_adaptations(base, cand, control_arms, cases, sampler)
        if max_calls := options.get("max_calls"):
            options["max_calls"] = max_calls - sampler.usage.request_count
        if max_cost := options.get("max_cost"):
            options["max_cost"] = max(max_cost - sampler.usage.known_cost, 0)
        record = (verdict.redacted() if redact else verdict).record
        name = name or _name_candidate(record)
        name = f"{name} ({len(candidates) + 1})" if name in candidates else name
        base_outputs = _summarize_arm(base, record.baseline.model, paired.base.trials, cases)
        cand_outputs = _summarize_arm(cand, record.candidate.model, paired.cand.trials, cases)
        candidates[name] = MigrationCandidate(name, record, base_outputs, cand_outputs, adaptations)
    note = Note(render_markdown(build_migration_report([*candidates.values()], str(prompt) if prompt else None), None))
    note.verdicts = {name: Verdict(candidate.record) for name, candidate in candidates.items()}
    return note


def _resolve_candidate(arm: ArmLike, base_prompt: Prompt | None) -> Target | pd.DataFrame:
    if base_prompt and isinstance(arm, str) and not is_target_spec(arm):
        return base_prompt.replace(model=arm)
    return arm if isinstance(arm, pd.DataFrame) else resolve_target(arm)


def _name_candidate(record: VerdictRecord) -> str:
    baseline, candidate = record.baseline, record.candidate
    if candidate.model in (None, baseline.model):
        return candidate.name
    has_other_text = len({baseline.hashes.get("text"), candidate.hashes.get("text")} - {None}) > 1
    return f"{candidate.name}@{candidate.model}" if has_other_text else str(candidate.model)


def _summarize_arm(
    arm: Target | pd.DataFrame, model: str | None, trials: TrialTable, suite: Suite | None
) -> OutputSummary:
    prompt = None if isinstance(arm, pd.DataFrame) else get_prompt(arm)
    prices, service_tier = (
        suite.policy.prices if suite else {},
        prompt.parameters.get("service_tier") if prompt else None,
    )
    return summarize_outputs(trials, lambda reply: compute_cost(model, reply, prices, service_tier))


def _compare_with_adaptations(
    base: Target | pd.DataFrame,
    cand: Target | pd.DataFrame,
    controls: list[Target | pd.DataFrame] | None,
    suite: Suite | None,
    sampler: Sampler,
) -> tuple[Verdict, PairedRuns, Target | pd.DataFrame, list[str]]:
    """Also return the adapted candidate, and a sentence for each parameter that it does not support."""
    replacements: dict[str, str | None] = {}  # None if the parameter is omitted
    while True:
        try:
            verdict, paired = _compare_arms(base, cand, controls, suite, sampler)
            break
        except UnsupportedParameterError as error:
            name = error.parameter
            if not isinstance(cand, Prompt) or error.model != cand.model or name not in cand.parameters:
                raise
            alias = _PARAMETER_ALIASES.get(name)
            replacements[name] = None if alias in replacements or alias in cand.parameters else alias
            cand = _replace_parameter(cand, name, replacements[name])
    adaptations = [
        f"The candidate does not support {name}, which was "
        + (f"sent as {alias}." if alias and alias not in replacements else "omitted.")
        for name, alias in replacements.items()
    ]
    return verdict, paired, cand, adaptations


def _compare_arms(
    base: Target | pd.DataFrame,
    cand: Target | pd.DataFrame,
    controls: list[Target | pd.DataFrame] | None,
    suite: Suite | None,
    sampler: Sampler,
) -> tuple[Verdict, PairedRuns]:
    """Return the verdict and its screening trials."""
    is_recorded = [isinstance(arm, pd.DataFrame) for arm in (base, cand)]
    is_control_recorded = [isinstance(control, pd.DataFrame) for control in controls or ()]
    if suite is None and not all(is_recorded + is_control_recorded):
        raise InputError("`suite` is required unless both arms and all `controls` are recorded frames.")
    if suite is None or any(is_recorded):
        frames = [
            a if isinstance(a, pd.DataFrame) or not suite else build_run_frame(iter_trials(a, suite, sampler))
            for a in (base, cand, *(controls or ()))
        ]
        paired = pair_frames(frames[0], frames[1], suite)
        tables = [TrialTable.from_frame(frame, f"controls[{index}]") for index, frame in enumerate(frames[2:])]
        source = RecordedControlSource(tables, paired) if tables else None
        return build_verdict(apply_decision_rules(paired, suite, controls=source), suite), paired
    if any(is_control_recorded):
        raise InputError("`controls` must be targets, not frames, unless `old` or `new` is a frame.")
    return run_comparison(base, cand, suite, sampler, controls=controls, keeps_outputs=True)


def _replace_parameter(prompt: Prompt, name: str, alias: str | None) -> Prompt:
    """Rename the parameter `name` to `alias`, or remove it if `alias` is None."""
    extra_body = {key: value for key, value in prompt.settings.get("extra_body", {}).items() if key != name}
    changes = {alias: prompt.parameters[name]} if alias else {}
    changes |= {name: None} if name in prompt.settings else {}
    return prompt.replace(**changes, extra_body=extra_body or None)
