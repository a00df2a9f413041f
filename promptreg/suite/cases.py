"""Converting rows to cases: columns, checks, ids, kinds and tiers."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from .._utils import format_list, hash_value, normalize_key, suggest_choice, to_list, to_text, try_parse_json
from .._utils.parsing import dump_yaml, parse_yaml
from ..checks.expected import build_expected_check
from ..checks.factory import CheckTemplate, fold_case
from ..core import DEFAULT_KIND, TIERS, Case, Check, is_conversation
from ..errors import SuiteError
from .policy import Policy
from .tables import Row
lazy from ..checks.tools import parse_fixtures

COLUMNS = ("id", "input", "expected", "kind", "tier", "checks", "tags", "group", "fixtures", "turns")
_TOTAL_LABEL = re.compile(r"\s*(grand )?(totals?|sum|count):?\s*", re.IGNORECASE)

type _CaseFields = dict[str, Any]  # the arguments of `Case`, mutable until the id, kind and tier are resolved
type _CheckParser = Callable[[Any, str], list[CheckTemplate]]


def build_cases(
    rows: Sequence[Row], suite_checks: Sequence[CheckTemplate], parse_checks: _CheckParser, policy: Policy, name: str
) -> list[Case]:
    cases = [_parse_row(row, suite_checks, parse_checks) for row in rows]
    if len(cases) > 1 and all(row.is_text for row in rows) and all(case["input"] == "" for case in cases):
        raise SuiteError(f"{rows[0].location}: `input` is empty in every row. Fill in or remove the column.")
    _normalize_kinds(cases)
    _generate_ids([case for case in cases if not case["id"]])
    _assign_tiers(cases, policy, name)
    cases_by_id: dict[str, Case] = {}
    for fields in cases:
        case = Case(**fields)
        if (first := cases_by_id.setdefault(case.id, case)) is not case:
            raise SuiteError(f"{case.location}: duplicate id {case.id!r}, first used at {first.location}. Rename one.")
    return list(cases_by_id.values())


def _parse_row(row: Row, suite_checks: Sequence[CheckTemplate], parse_checks: _CheckParser) -> _CaseFields:
    cells, variables = _split_columns(row)
    subject = f"case {to_text(cells['id'])!r}" if "id" in cells else "the case"
    expected, tags = cells.get("expected"), cells.get("tags")
    expected = None if expected in ([], {}) else expected
    checks = [] if expected is None else [build_expected_check(expected)]
    for check in [*suite_checks, *(parse_checks(cells["checks"], row.location) if "checks" in cells else ())]:
        try:
            checks.append(check if isinstance(check, Check) else check({**variables, "input": cells.get("input")}))
        except SuiteError as error:
            raise SuiteError(f"{row.location}, {subject}: {error}") from error
    if "fixtures" in cells:
        parse_fixtures(cells["fixtures"], row.location)
    if not checks:
        raise SuiteError(
            f"{row.location}: {subject} has no checks. {_suggest_checks(row, variables, 'input' in cells)}"
        )
    if cells.get("input") == "" and any(_TOTAL_LABEL.fullmatch(str(cell)) for cell in row.values.values()):
        raise SuiteError(f"{row.location}: the row has no input, and appears to contain totals. Delete it.")
    if "input" not in cells and not variables:
        raise SuiteError(f"{row.location}: {subject} has no input and no variables. Add an `input`.")
    if (tier := to_text(cells.get("tier", "")).strip().lower()) and tier not in TIERS:
        problem = f"tier must be one of {format_list(TIERS)}, got {cells['tier']!r}"
        raise SuiteError(f"{row.location}: {problem}. {suggest_choice(tier, TIERS)}")
    return {
        "id": to_text(cells.get("id", "")).strip(),
        "location": row.location,
        "input": cells.get("input"),
        "expected": expected,
        "kind": to_text(cells.get("kind", DEFAULT_KIND)).strip(),
        "tier": tier,
        "tags": re.findall(r"[^,;|\s\[\]\"']+", tags) if isinstance(tags, str) else list(map(to_text, to_list(tags))),
        "group": to_text(cells["group"]).strip() if "group" in cells else None,
        "fixtures": cells.get("fixtures"),
        "turns": list(map(to_text, to_list(cells.get("turns")))),
        "variables": variables,
        "raw_checks": cells.get("checks"),
        "checks": tuple(checks) if len(checks) == 1 else _deduplicate_names(checks),
    }


def _split_columns(row: Row) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the non-blank cells of `COLUMNS`, with `expected.<field>` merged into `expected`, and the variables."""
    cells: dict[str, Any] = {}
    expected_fields = {}
    variables = {title: value for title, value in row.variables.items() if value is not None}
    for title, value in row.values.items():
        column, path = _parse_title(title)
        is_blank = value is None or (isinstance(value, str) and not value.strip())
        if not column:
            if value is not None:
                variables[title] = value
        elif path:
            if not is_blank:
                expected_fields[path] = value
        elif column in cells:
            raise SuiteError(f"{row.location}: duplicate column {column!r}. Keep one.")
        elif not is_blank or (column == "input" and value is not None):
            cells[column] = _parse_cell(column, value, row.location) if row.is_text else value
    if expected_fields:
        if not isinstance(cells.get("expected"), dict | None):
            raise SuiteError(f"{row.location}: `expected` conflicts with `expected.{min(expected_fields)}`. Keep one.")
        cells["expected"] = {**(cells.get("expected") or {}), **expected_fields}
    return cells, variables


@lru_cache(maxsize=1024)
def _parse_title(title: str) -> tuple[str, str]:
    """Return the name in `COLUMNS` ("" for a variable), and the field path of `expected.<field>`."""
    name, dot, path = title.partition(".")
    if dot and normalize_key(name) == "expected":
        return "expected", path.strip()
    return normalize_key(title) if normalize_key(title) in COLUMNS else "", ""


def _parse_cell(column: str, cell: str, location: str) -> Any:
    """Parse a text cell of a column that accepts structured values."""
    if column in ("checks", "fixtures"):
        return parse_yaml(cell, f"{location}, {column}")
    data = try_parse_json(cell, None) if cell.lstrip().startswith(("[", "{")) else None
    if (column == "input" and is_conversation(data)) or (column == "turns" and isinstance(data, list)):
        return data
    if column == "expected" and data:  # a list is either the alternatives or the expected output itself
        return [*data, data] if isinstance(data, list) else data
    return cell


def _deduplicate_names(checks: list[Check]) -> tuple[Check, ...]:
    """Rename a second `contains` to `contains_2`, so that each check has its own column."""
    name_counts: Counter[str] = Counter()
    unique_checks = []
    for check in checks:
        name = check.name
        while name_counts[name]:
            name_counts[check.name] += 1
            name = f"{check.name}_{name_counts[check.name]}"
        name_counts[name] += 1
        unique_checks.append(check if name == check.name else replace(check, name=name))
    return tuple(unique_checks)


def _suggest_checks(row: Row, variables: dict[str, Any], has_input: bool) -> str:
    def guess_column(pattern: str, titles: list[str]) -> str:
        matches = [title for title in titles if re.search(pattern, title, re.IGNORECASE)]
        return (matches or (titles if len(titles) == 1 else ["COLUMN"]))[0]

    if any(_parse_title(title)[0] == "expected" for title in row.values):
        return "Its `expected` is empty. Fill it in, add `checks`, or delete the row."
    advice = f"Its columns are {format_list([*row.values, *row.variables], 20)}. Add `expected` or `checks`"
    if not variables:
        return f"{advice}."
    expected = guess_column("answer|label|result|categ|output|truth|gold|correct|expect|intent", list(variables))
    input = guess_column("text|message|question|query|prompt|email|utterance", [v for v in variables if v != expected])
    columns = dump_yaml(({} if has_input else {"input": input}) | {"expected": expected}, inline=True).strip()
    return f"{advice}, or add to a suite.yaml whose `cases` names this file: `columns: {columns}`."


def _normalize_kinds(cases: list[_CaseFields]) -> None:
    """Unify letter case and reject other spelling variants, which would bypass the kind's tier and slice."""
    locations = {case["kind"]: case["location"] for case in reversed(cases)}
    spellings = {fold_case(kind): kind for kind in sorted(locations)}
    first_spellings: dict[str, str] = {}
    for case in cases:
        kind = case["kind"] = spellings[fold_case(case["kind"])]
        first = first_spellings.setdefault(normalize_key(unicodedata.normalize("NFKC", kind)).rstrip("."), kind)
        if first != kind:
            raise SuiteError(f"{case['location']}: kind {kind!r} is spelled {first!r} at {locations[first]}. Use one.")


def _generate_ids(cases: list[_CaseFields]) -> None:
    """Derive ids from the content, not the position, so that reordering preserves them."""
    cases_by_prefix = defaultdict(list)
    for case in cases:
        content = sorted(case["variables"].items()) if case["input"] is None else case["input"]
        cases_by_prefix[f"c{hash_value(content)[:8]}"].append(case)
    for prefix, group in cases_by_prefix.items():
        if len(group) == 1:
            group[0]["id"] = prefix
            continue
        cases_by_hash = defaultdict(list)
        for case in group:
            cases_by_hash[Case(**case).input_hash].append(case)
        for input_hash, duplicates in cases_by_hash.items():
            case_id = prefix if len(cases_by_hash) == 1 else f"{prefix}-{input_hash[:6]}"
            duplicates.sort(key=lambda case: (Case(**case).checks_hash, case["kind"], case["tier"]))
            for number, case in enumerate(duplicates, 1):
                case["id"] = case_id if number == 1 else f"{case_id}-{number}"


def _assign_tiers(cases: list[_CaseFields], policy: Policy, name: str) -> None:
    """Assign the stricter of the case's tier and its kind's tier, then apply quarantines."""
    tiers_by_kind = {kind.casefold(): tier for tier in reversed(TIERS) for kind in policy.tiers[tier].kinds}
    for case in cases:
        declared_tiers = case["tier"], tiers_by_kind.get(case["kind"].casefold())
        case["tier"] = next((tier for tier in TIERS if tier in declared_tiers), "gate")
        if quarantine := policy.quarantine.get(case["id"]):
            if case["tier"] == "block":
                raise SuiteError(
                    f"{name}, quarantine.{case['id']}: a case in the block tier cannot be quarantined. "
                    "Fix the prompt, or move the case to the gate tier."
                )
            case["tier"] = "gate" if quarantine.has_expired else "report"
