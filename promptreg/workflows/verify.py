"""Verification that a verdict describes the files in a checkout. It detects staleness, not forgery."""

import os
from datetime import date
from pathlib import Path

from .._utils import PathLike, find_changed_files, format_list, hash_content
from ..core import Decision, Rule
from ..errors import StaleVerdictError
from ..storage.sidecars import read_signoffs
from ..storage.verdict import Subject, VerdictRecord
from .verdict import Verdict
lazy from .._utils.git import GitReader, MissingAtRefError
lazy from .._utils.modules import IMPORT_PATH
lazy from ..core.prompt import read_prompt
lazy from ..decision.findings import RelaxationFinding
lazy from ..providers.target import get_prompt, resolve_target
lazy from ..reports.findings import build_reason
lazy from ..storage.baseline import read_baseline
lazy from ..suite.relaxation import compare_with_ref
lazy from ..suite.suite import Suite, read_policy


def verify_verdict(path: PathLike, base_ref: str | None = None, target: str | None = None) -> Verdict:
    """Load and check the verdict at `path`. With `base_ref`, return a copy that also lists policy relaxations."""
    record = check_current(Verdict.load(path).record, str(path), target)
    reasons = list(record.reasons)
    if base_ref:
        if not _is_based_on_ref(record, base_ref):
            raise StaleVerdictError(
                f"{path} is stale: its baseline is not the version at {base_ref}. "
                f"Run the gate again with --base-ref {base_ref} and only the candidate as its argument."
            )
        _, ref_suite, relaxations = compare_with_ref(Suite.load(str(record.suite.path)), base_ref)
        if relaxations and ref_suite and ref_suite.hash != record.ref_suite_hash and not record.decision.exit_code:
            raise StaleVerdictError(
                f"{path} does not cover a policy relaxation. {relaxations[0].description} "
                f"Run the gate again with --base-ref {base_ref}."
            )
        findings = [RelaxationFinding(Rule.RELAXATION, Decision.WARN, **item._asdict()) for item in relaxations]
        new_reasons = [build_reason(finding, record.cases) for finding in findings]
        reasons += [reason for reason in new_reasons if reason not in reasons]
    decision = Decision.get_most_severe([record.decision, *(reason.decision for reason in reasons)])
    notes = [*record.notes, "The files that it covers have not changed."]
    return Verdict(record.replace(decision=decision, reasons=reasons, notes=notes))


def check_current(record: VerdictRecord, name: str, target: str | None = None) -> VerdictRecord:
    """Raise StaleVerdictError unless the verdict covers the whole suite, the current files and `target`.

    Return `record` with the current files of its candidate, which are those of `target` if it is given.
    """
    if record.partial:
        fix = "Omit -k" if "k=" in record.partial else "Omit --select"
        raise StaleVerdictError(f"{name} covers only part of the suite: {record.partial}. {fix}, and gate again.")
    if target is not None and IMPORT_PATH.fullmatch(target) and not Path(target).is_file():
        _check_function(record.candidate, name, target)
    elif target is not None:
        record = _match_prompt(record, name, target)
    elif record.candidate.type == "prompt" and (path := record.candidate.path) and path.is_file():
        record = _match_prompt(record, name, str(path))
    for role, subject in (("candidate", record.candidate), ("suite", record.suite)):
        if not subject.files:
            raise StaleVerdictError(f"{name}: its {role} has no file to check. Save it, and run `gate` on that path.")
    changed = [file for file in find_changed_files(record.files) if not _is_promoted_baseline(record, file)]
    if missing := [os.path.relpath(file) for file in changed if not file.is_file()]:
        raise StaleVerdictError(
            f"{name}: cannot find {format_list(missing)}. Its paths are relative to the verdict file, "
            "so keep it where it was saved, or run the gate again."
        )
    signoffs = read_signoffs(record.suite.path) if record.signoffs else []
    changed_signoffs = [signoff.case_id for signoff in record.signoffs if signoff not in signoffs]
    causes = [
        changed and f"{format_list(map(os.path.relpath, changed))} changed",
        record.valid_until and record.valid_until < date.today() and f"a quarantine expired on {record.valid_until}",
        changed_signoffs and f"the sign-off of {format_list(changed_signoffs)} changed",
    ]
    if cause := next(filter(None, causes), None):
        raise StaleVerdictError(f"{name} is stale: {cause}. Run the gate again.")
    _check_trial_counts(record, name)
    return record


def _match_prompt(record: VerdictRecord, name: str, spec: str) -> VerdictRecord:
    """Return `record` with the files of `spec` as its candidate's, if both have the same effective prompt."""
    candidate, target = record.candidate, resolve_target(spec)
    if (prompt := get_prompt(target)) and prompt.model not in (None, candidate.model) and candidate.model:
        raise StaleVerdictError(
            f"{name} is stale: it is for the model {candidate.model}, but {Path(target.name).name} names "
            f"{prompt.model}. Switch the file to {candidate.model}, or run the gate again."
        )
    if (prompt.replace(model=candidate.model) if prompt else target).hash != candidate.hash:
        changed = format_list(map(os.path.relpath, find_changed_files(candidate.files)))
        cause = f"{changed} changed" if changed else f"its candidate is {candidate.name}"
        raise StaleVerdictError(f"{name} is stale: {cause}. Run the gate on {os.path.relpath(spec)}.")
    files = {str(file): file_hash for file, file_hash in target.sources.items()}
    files |= {} if candidate.type == "prompt" else candidate.files  # a baseline file also contains the trials
    return record.replace(candidate=candidate.replace(files=files))


def _check_function(candidate: Subject, name: str, import_path: str) -> None:
    """Compare by name and file, without an import, because CI may lack the function's dependencies."""

    def parse_import_path(text: str) -> tuple[Path, str]:
        module, _, function = text.rpartition(":")
        return Path(module.removesuffix(".py") if module.endswith(".py") else module.replace(".", "/")), function

    module, _ = parsed = parse_import_path(import_path)
    module_files = {file.resolve() for file in (Path(f"{module}.py"), module / "__init__.py") if file.is_file()}
    if parsed != parse_import_path(candidate.name) or module_files - {Path(f).resolve() for f in candidate.files}:
        files = format_list(map(os.path.relpath, candidate.files))
        raise StaleVerdictError(f"{name} is stale: its candidate is {candidate.name} ({files}). Gate {import_path}.")


def _check_trial_counts(record: VerdictRecord, name: str) -> None:
    """Compare stored counts with the suite's k. `partial` omits a stored candidate's k and, in 0.1.0, the default."""
    tiers = read_policy(Path(str(record.suite.path))).tiers
    for case in record.cases:
        base_count = 0 if record.baseline.type == "baseline" else case.base_runs + case.base_errors
        for count in (case.cand_runs + case.cand_errors, base_count):  # 0 if the arm lacks the case
            if case.tier != "report" and 0 < count < tiers[case.tier].k:
                raise StaleVerdictError(
                    f"{name}: case {case.case_id!r} ran with k={count}, but the suite requires k={tiers[case.tier].k}. "
                    f"Gate with that k, or set tiers.{case.tier}.k in the suite."
                )


def _is_promoted_baseline(record: VerdictRecord, file: Path) -> bool:
    """Return whether `file` is the verdict's baseline file, since replaced by promoting the verdict's candidate."""
    if record.baseline.type != "baseline" or file != record.baseline.path or not file.is_file():
        return False
    header = read_baseline(file).header
    return header.approval is not None and header.hash == record.candidate.hash != record.baseline.hash


def _is_based_on_ref(record: VerdictRecord, ref: str) -> bool:
    """Return whether the verdict covers the change from `ref` to the current files."""
    baseline, candidate = record.baseline, record.candidate
    assert candidate.path
    reader = GitReader(ref, candidate.path)

    def is_at_ref(files: dict[str, str]) -> bool:
        try:
            return bool(files) and all(
                hash_content(reader.read_bytes_without_hashing(Path(f))) == files[f] for f in files
            )
        except MissingAtRefError:
            return False

    if candidate.type != "prompt":
        return is_at_ref(candidate.files) or is_at_ref(baseline.files)
    try:
        released = read_prompt(candidate.path, reader)
    except MissingAtRefError:  # a new file, gated against a file at the ref or against itself
        return is_at_ref(baseline.files) or baseline.hash == candidate.hash
    is_unchanged = is_at_ref(candidate.files) and released.model in (None, candidate.model)
    return is_unchanged or released.replace(model=released.model or baseline.model).hash == baseline.hash
