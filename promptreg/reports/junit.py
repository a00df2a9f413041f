"""A verdict as JUnit XML, with one test for the decision and one per case."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._utils.formatting import escape_control_characters as escape
from ..core import MOCK_MODEL_NOTICE, Change, Decision
from ..storage.verdict import CaseResult, Reason, VerdictRecord
from .verdict import build_case_card, format_control_outcome, format_pass_rate_change

_FAILURE_TAGS = {Decision.BLOCK: "failure", Decision.INCONCLUSIVE: "error"}


def render_junit(record: VerdictRecord) -> str:
    """Render a report that has a failure or an error if and only if the exit code is nonzero."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=f"promptreg: {escape(record.suite.name)}", timestamp=record.created[:19])
    summary = [record.decision, *map(str, record.reasons), *format_control_outcome(record)]
    summary += format_pass_rate_change(record) + ([MOCK_MODEL_NOTICE] if record.simulated else [])
    suite.append(_build_test("promptreg", "decision", next(iter(record.reasons), None), "\n".join(summary)))
    most_severe_reasons = {case_id: reason for reason in reversed(record.reasons) for case_id in reason.cases}
    for case in sorted(record.cases, key=lambda case: (not case.is_worse, case.wording_sensitive)):
        reason = most_severe_reasons.get(case.case_id)
        details = _format_case(case, record) if reason or case.change != Change.SAME else ""
        suite.append(test := _build_test(f"{case.tier}.{case.kind}", case.case_id, reason, details))
        if case.tier == "report" and not (reason and reason.decision in _FAILURE_TAGS):
            test.insert(0, Element("skipped", message="in the report tier"))
    for attribute, path in {"tests": "*", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}.items():
        suite.set(attribute, str(len(suite.findall(path))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _build_test(class_name: str, name: str, reason: Reason | None, details: str) -> Element:
    test = Element("testcase", classname=escape(class_name), name=escape(name))
    if reason and reason.decision in _FAILURE_TAGS:
        SubElement(test, _FAILURE_TAGS[reason.decision], message=escape(reason.message)).text = escape(details)
    elif details:
        SubElement(test, "system-out").text = escape(details)
    return test


def _format_case(case: CaseResult, record: VerdictRecord) -> str:
    card = build_case_card(case, record)
    lines = [card.summary, card.input, *(f"{output.label}: {output.text}" for output in card.outputs)]
    return "\n".join(filter(None, lines))
