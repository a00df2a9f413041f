"""Detecting policy relaxations: changes that make a suite less strict than its previous version."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

lazy import genai_prices

from .._utils import format_list, hash_value
from .._utils.git import GitReader, MissingAtRefError
from ..core import TIERS, Case, split_vendor
from ..errors import InputError
from .policy import Policy
from .suite import Suite, read_suite

_ON_CONFIRMED_STRICTNESS = {"warn": 0, None: 1, "block": 2}

type _SettingChange = tuple[str, object, object]  # the key, the old value and the new value


class Relaxation(NamedTuple):
    description: str
    case_ids: list[str]


class RefComparison(NamedTuple):
    ref: str
    suite: Suite | None  # None if it cannot be loaded at the ref
    relaxations: list[Relaxation]  # each description is a complete sentence


def compare_with_ref(suite: Suite, ref: str) -> RefComparison:
    """Compare `suite` with its version at the git `ref`."""
    if suite.path is None:
        raise InputError(f"The suite was not loaded from a file, so it cannot be compared with {ref}. Pass its path.")
    reader = GitReader(ref, suite.path)
    try:
        ref_suite = read_suite(suite.path, reader)
    except InputError as error:
        is_new = isinstance(error, MissingAtRefError)
        if not (is_new and (renamed_suite := _find_renamed_suite(suite, reader))):
            cause = "is new" if is_new else "cannot be loaded at that ref"
            description = f"The suite cannot be compared with {ref}, because it {cause}."
            return RefComparison(ref, None, [Relaxation(description, [])])
        ref_suite = renamed_suite
    prefix = f"The suite is less strict than at {ref}"
    return RefComparison(
        ref, ref_suite, [Relaxation(f"{prefix}: {text}.", ids) for text, ids in find_relaxations(ref_suite, suite)]
    )


def _find_renamed_suite(suite: Suite, reader: GitReader) -> Suite | None:
    """Return the suite deleted since the ref that shares the most case ids with `suite`, if any shares one."""
    case_ids, matches = {case.id for case in suite}, []
    for path in reader.list_deleted_files():
        reader.sources = {}
        with suppress(InputError):
            deleted_suite = read_suite(path, reader)
            if shared_count := sum(case.id in case_ids for case in deleted_suite):
                # A suite file has more sources than its case file, which also loads, but without the policy.
                matches.append((shared_count, len(deleted_suite.sources), deleted_suite))
    return max(matches, key=lambda match: match[:2])[2] if matches else None


def find_relaxations(old: Suite, new: Suite) -> list[Relaxation]:
    """Return the changes that make `new` less strict than `old`. Each description is a clause."""
    new_cases, ids_by_change = {case.id: case for case in new}, defaultdict(list)
    for case in old:
        if case.tier != "report" or case.id in old.policy.quarantine:
            for change in _compare_cases(case, new_cases.get(case.id), old.policy, new.policy):
                ids_by_change[change].append(case.id)
    relaxations = [Relaxation(f"{change}: {format_list(ids, 20)}", ids) for change, ids in ids_by_change.items()]
    kind_sizes = Counter(case.kind for case in new if case.tier == "gate")
    for key, *values in [*_compare_tiers(old.policy, new.policy, kind_sizes), *_compare_limits(old.policy, new.policy)]:
        old_value, new_value = ("unset" if value is None else value for value in values)
        relaxations.append(Relaxation(f"`{key}` changed from {old_value} to {new_value}", []))
    return relaxations


def _compare_cases(old: Case, new: Case | None, old_policy: Policy, new_policy: Policy) -> Iterator[str]:
    if new is None:
        yield "cases were deleted"
        return
    if new.input_hash != old.input_hash:
        yield "cases have a different input"
    if new.kind != old.kind:
        yield "cases have a different kind"
    retained = {(hash_value(check.spec), critical) for check in new.checks for critical in (False, check.critical)}
    for check in old.checks:
        if (hash_value(check.spec), False) not in retained:
            is_expected = check.name == "expected"
            yield "cases have a different `expected`" if is_expected else f"check {check.name} was changed or removed"
        elif (hash_value(check.spec), check.critical) not in retained:
            yield f"check {check.name} is no longer critical"
    old_quarantine, new_quarantine = old_policy.quarantine.get(old.id), new_policy.quarantine.get(old.id)
    if new_quarantine and (not old_quarantine or new_quarantine.expires > old_quarantine.expires):
        yield "quarantines were extended" if old_quarantine else "cases were quarantined"
    elif old_quarantine and not new_quarantine and new.tier == "report":
        yield "quarantined cases were moved to the report tier permanently"
    elif TIERS.index(new.tier) > TIERS.index(old.tier):
        yield f"cases were demoted from the {old.tier} tier to {new.tier}"


def _compare_tiers(old: Policy, new: Policy, kind_sizes: Counter[str]) -> Iterator[_SettingChange]:
    for tier in ("block", "gate"):
        if new.tiers[tier].k < old.tiers[tier].k:
            yield f"tiers.{tier}.k", old.tiers[tier].k, new.tiers[tier].k
    old_gate, new_gate = old.tiers.gate, new.tiers.gate
    if new_gate.margin > old_gate.margin:
        yield "tiers.gate.margin", old_gate.margin, new_gate.margin
    if (new_gate.bar or 0) < (old_gate.bar or 0):
        yield "tiers.gate.bar", old_gate.bar, new_gate.bar
    if _ON_CONFIRMED_STRICTNESS[new_gate.on_confirmed] < _ON_CONFIRMED_STRICTNESS[old_gate.on_confirmed]:
        yield "tiers.gate.on_confirmed", old_gate.on_confirmed, new_gate.on_confirmed
    if new_gate.controls not in (0, old_gate.controls):  # fewer controls also weaken the test of specific regressions
        yield "tiers.gate.controls", old_gate.controls, new_gate.controls
    for kind, size in kind_sizes.items():
        old_slice, new_slice = old.slices.get_settings(kind), new.slices.get_settings(kind)
        if (old_slice.min_cases or 0) <= size < (new_slice.min_cases or 0):
            yield f"slices.min_cases for {kind}", old_slice.min_cases, new_slice.min_cases
        old_margin = old_gate.margin if old_slice.margin is None else old_slice.margin
        new_margin = new_gate.margin if new_slice.margin is None else new_slice.margin
        if new_margin > old_margin and old_slice.margin != new_slice.margin:
            yield f"slices.margin for {kind}", old_margin, new_margin


def _get_rates(model: str, policy: Policy) -> dict[str, float]:
    """Return the dollars per million tokens that a cost budget uses; empty if `model` has no price."""
    provider_id, name = split_vendor(model)
    if price := policy.prices.get(model) or policy.prices.get(name):
        return {"input": price.input, "output": price.output}
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)  # below any long-context tier
    try:
        cost = genai_prices.calc_price(usage, name, provider_id=provider_id)
    except LookupError:
        return {}
    return {"input": float(1000 * cost.input_price), "output": float(1000 * cost.output_price)}


def _compare_limits(old: Policy, new: Policy) -> Iterator[_SettingChange]:
    new_limits = new.budgets.get_limits()
    for (kind, measure), old_limit in old.budgets.get_limits().items():
        new_limit = new_limits.get((kind, measure))
        for name, old_value in old_limit:
            new_value = getattr(new_limit, name, None)
            is_raised = old_value is not None and (new_value is None or new_value > old_value)
            if (new_limit and old_value != new_value) if name == "percentile" else is_raised:
                yield f"budgets.{f'kinds.{kind}.' if kind else ''}{measure}.{name}", old_value, new_value
    if any(measure == "cost" for _, measure in new_limits):
        for model in {**old.prices, **new.prices}:
            new_rates = _get_rates(model, new)
            for name, old_value in _get_rates(model, old).items():
                if (new_value := new_rates.get(name, old_value)) < old_value:
                    yield f"prices.{model}.{name}", old_value, new_value
    if new.max_steps > old.max_steps:
        yield "max_steps", old.max_steps, new.max_steps
