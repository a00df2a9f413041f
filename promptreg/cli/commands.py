"""The commands. Each returns its exit code."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

lazy import promptreg

from .console import print_error, print_output
from .init import init
from .options import (
    Exports,
    check_output_path,
    report_options,
    request_options,
    sampling_options,
    verdict_output_option,
)
lazy from .._utils import format_cost, format_count, to_json
lazy from ..core import MOCK_MODEL_NOTICE, Decision, ErrorKind, TrialError, is_mock_model
lazy from ..core.trial import to_run_row
lazy from ..providers.target import load_prompt_at_ref, resolve_target
lazy from ..reports.baseline import format_baseline_summary
lazy from ..reports.terminal import escape_line
lazy from ..sampling.sampler import INTERRUPT_ERROR, Sampler
lazy from ..workflows.baseline import IncompleteBaselineError, check_baseline_path
lazy from ..workflows.run import iter_trials
lazy from ..workflows.verify import verify_verdict
lazy from .run_output import defer_interrupt, write_rows

_ERROR_ADVICE = (
    "Check the endpoint or function, or try a lower --concurrency or a longer --timeout, and run again. "
    "Model outputs received so far are cached."
)
_target_option = click.option(
    "--target", metavar="MODULE:NAME", help="The function to run, if the recorded name cannot be imported."
)
_verdict_option = click.option("--verdict", required=True, metavar="FILE", help="A verdict from `gate --out`.")


def _print_estimate(estimate: object) -> int:
    print_output(str(estimate))
    return 0


@click.command()
@click.argument("targets", nargs=-1, metavar="[BASELINE] CANDIDATE")
@sampling_options
@click.option(
    "--base-ref", metavar="REF", help="Compare the suite with this git ref; without BASELINE, the prompt too."
)
@click.option(
    "--control",
    "control_specs",
    multiple=True,
    metavar="TARGET",
    help="A meaning-preserving rewrite of BASELINE, to use instead of the default controls. Repeatable.",
)
@verdict_output_option
@report_options
def gate(targets: tuple[str, ...], suite: str, control_specs: tuple[str, ...], **options: Any) -> int:
    """Decide whether CANDIDATE is worse than BASELINE.

    Each is a prompt file, FILE@MODEL, a baseline file, or a function as module:name.
    """
    if len(targets) != 2 and not (len(targets) == 1 and options["base_ref"]):
        raise click.UsageError("Give BASELINE and CANDIDATE, or CANDIDATE and --base-ref.")
    cand = resolve_target(targets[-1])
    base = load_prompt_at_ref(targets[0], options["base_ref"]) if len(targets) == 1 else resolve_target(targets[0])
    cases = promptreg.Suite.load(suite)
    controls = [resolve_target(spec) for spec in control_specs]
    input_paths = [path for target in (base, cand, *controls) for path in target.sources]
    exports = Exports.pop_from(options, [*input_paths, *cases.sources])
    verdict = promptreg.gate(base, cand, cases, controls=controls or None, **options)
    if options["dry_run"]:
        return _print_estimate(verdict)
    exports.export_verdict(verdict)
    if verdict.decision is Decision.INCONCLUSIVE and verdict.record.error_kinds:
        _print_error_advice(set(verdict.record.error_kinds))
    return verdict.exit_code


@click.command()
@click.argument("target")
@sampling_options
@click.option("--out", metavar="FILE", help="Write the rows to this file instead of standard output.")
def run(target: str, suite: str, out: str | None, k: Any, select: Any, dry_run: bool, **options: Any) -> int:
    """Sample and score TARGET, and write one line of JSON per trial.

    Exits 3 if any trial is an error, and otherwise 0.
    """
    stdout, outcomes, errors = sys.stdout, Counter[bool | None](), Counter[TrialError]()
    with redirect_stdout(sys.stderr):  # a function target's prints must not be mixed with the rows
        resolved, cases = resolve_target(target), promptreg.Suite.load(suite).select_trials(select, k)
    if dry_run:
        return _print_estimate(promptreg.run(resolved, cases, dry_run=True, **options))

    def iter_rows(sampler: Sampler) -> Iterator[dict[str, Any]]:
        for case_trials in iter_trials(resolved, cases, sampler):
            trials = [trial for trial in case_trials if trial.sample.error != INTERRUPT_ERROR]
            outcomes.update(trial.passed for trial in trials)
            errors.update(trial.error for trial in trials if trial.error)
            yield from map(to_run_row, trials)

    with redirect_stdout(sys.stderr), Sampler(**options) as sampler, defer_interrupt(sampler):
        path = None
        if out:
            check_output_path(out, [*resolved.sources, *cases.sources])
            path = write_rows(out, (to_json(row) + "\n" for row in iter_rows(sampler)), sampler)
        else:
            for row in iter_rows(sampler):
                print_output(json.dumps(row), stdout)  # ASCII, because the console may not be UTF-8
        if sampler.is_interrupted:
            if outcomes:
                print_error(f"Wrote {format_count(outcomes.total(), 'finished trial')} to {path or 'standard output'}.")
            raise KeyboardInterrupt
    usage = sampler.usage
    summary = (
        f"{format_count(outcomes.total(), 'trial')}: {outcomes[True]:,} passed, {outcomes[False]:,} failed, "
        f"{format_count(outcomes[None], 'error')}. {format_count(usage.request_count, 'request')}, "
        f"{usage.input_tokens:,} input and {usage.output_tokens:,} output tokens. Cost: {format_cost(usage.cost)}."
    )
    if usage.expired_sample_count:
        summary += f" {format_count(usage.expired_sample_count, 'cached sample')} had expired."
    (print_output if out else print_error)(
        f"{summary} {MOCK_MODEL_NOTICE}" if is_mock_model(resolved.model) else summary
    )
    for error, count in errors.most_common(3):
        print_error(f"{format_count(count, 'trial')} had an error: {error.message}")
    if errors and not sampler.scheduler.is_limit_reached:
        _print_error_advice({error.kind for error in errors})
    return 3 if errors else 0


@click.command()
@click.argument("path", metavar="VERDICT")
@click.option(
    "--base-ref", metavar="REF", help="Also check that its baseline is this git ref's, and compare the suite."
)
@click.option(
    "--target", metavar="TARGET", help="Also check that its candidate is this FILE, FILE@MODEL or module:name."
)
@report_options
def verify(path: str, base_ref: str | None, target: str | None, **options: Any) -> int:
    """Check that VERDICT covers the current files, and exit with its code.

    Requires no API key. Exits 2 if the files changed, or if the verdict covers only part of the suite.
    """
    verdict = verify_verdict(path, base_ref, target)
    return Exports.pop_from(options, [Path(path), *map(Path, verdict.record.files)]).export_verdict(verdict, True)


def _print_baseline(recorded: promptreg.Baseline, path: str) -> int:
    notice = f" {MOCK_MODEL_NOTICE}" if is_mock_model(recorded.record.model) else ""
    print_output(escape_line(f"Wrote {path}: {format_baseline_summary(recorded.record)}.{notice}"))
    return 0


@click.command()
@click.argument("target")
@sampling_options
@click.option("--out", required=True, metavar="FILE", help="The baseline file, such as baseline.jsonl.")
@click.option("--overwrite", is_flag=True, help="Bypass the cache, and move the existing baseline to its history.")
def baseline(target: str, suite: str, out: str, overwrite: bool, **options: Any) -> int:
    """Record TARGET's outputs, to gate against or to check for drift."""
    check_baseline_path(out, overwrite)
    try:
        recorded = promptreg.Baseline.capture(target, suite, anew=overwrite, **options)
    except IncompleteBaselineError as error:
        print_error(str(error))
        return 3
    if options["dry_run"]:
        return _print_estimate(recorded)
    recorded.save(out, overwrite=overwrite)
    return _print_baseline(recorded, out)


@click.command()
@click.argument("path", metavar="FILE")
@sampling_options
@_target_option
@verdict_output_option
@report_options
def drift(path: str, suite: str, **options: Any) -> int:
    """Compare new outputs with those in the baseline FILE. Exits like gate."""
    cases = promptreg.Suite.load(suite)
    exports = Exports.pop_from(options, [Path(path), *cases.sources])
    verdict = promptreg.drift(path, cases, **options)
    return _print_estimate(verdict) if options["dry_run"] else exports.export_verdict(verdict)


@click.command()
@click.argument("cases", nargs=-1, required=True, metavar="CASE...")
@_verdict_option
@click.option("--owner", required=True, help="Who accepts the regression.")
@click.option("--reason", required=True, help="Why it is acceptable.")
def accept(**options: Any) -> int:
    """Sign off gate-tier regressions, for this verdict's candidate only."""
    print_output(f"Recorded in {os.path.relpath(promptreg.accept(**options))}. Commit it, and run the gate again.")
    return 0


@click.command()
@_verdict_option
@click.option("--out", required=True, metavar="FILE", help="The baseline to replace. It moves to its history.")
@click.option("--by", required=True, metavar="NAME", help="Who approves the candidate.")
@_target_option
@request_options
def promote(verdict: str, out: str, **options: Any) -> int:
    """Make a verdict's candidate the baseline.

    Rejects a blocked, inconclusive, stale or partial verdict, and one with a regression that is not signed off.
    """
    return _print_baseline(promptreg.promote(verdict, out, **options), out)


ALL = [init, gate, run, verify, baseline, drift, accept, promote]


def _print_error_advice(kinds: set[ErrorKind]) -> None:
    if ErrorKind.CHECK in kinds:
        print_error("Fix the check that raised the error, and run again. Model outputs are cached.")
    if kinds - {ErrorKind.CHECK, ErrorKind.REQUEST_LIMIT}:
        print_error(_ERROR_ADVICE)
