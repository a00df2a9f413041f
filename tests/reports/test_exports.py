import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import get_system_text, get_user_text, make_cases, make_http_error, make_runs, run_cli, write_file

import promptreg as pr

UNTRUSTED_TEXT = "@someone </td><img src=x> [a](b) ```` | \x00\x1b ]]>\n```\n# @someone"


def test_markdown_starts_with_the_decision_and_fits_the_comment_size_limit():
    base = make_runs({f"c{number}": "11111" for number in range(200)}, tier="block", input="é" * 3000, output="fine")
    report = pr.decide(base, base.assign(passed=False, output="😀" * 3000)).to_markdown()
    assert "BLOCK" in report.splitlines()[0] and len(report.encode()) <= 65_536
    assert report.count("<table>") == report.count("</table>") > 0
    assert re.search(rf"\b{200 - report.count('<table>')}\b", report.rpartition("</table>")[2])  # the omitted count


def test_markdown_and_junit_escape_untrusted_text():
    base = make_runs({UNTRUSTED_TEXT: "11111"}, tier="block", kind=UNTRUSTED_TEXT, input=UNTRUSTED_TEXT, output="fine")
    verdict = pr.decide(base, base.assign(passed=False, output=UNTRUSTED_TEXT, failure=UNTRUSTED_TEXT))
    report = verdict.to_markdown()
    prose = re.sub(r"(?ms)^(`{3,})text\n.*?^\1`*$", "", report)
    prose = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", prose)
    assert "@someone </td><img src=x>" in report
    assert not re.search(r"@|<img|\]\(|`|[\x00\x1b]", prose) and prose.count("</td>") == 2
    assert "</td><img src=x>" in "".join(ElementTree.fromstring(verdict.to_junit()).itertext())


@pytest.mark.parametrize(
    ("decision", "broken_count", "response"),
    [("PASS", 0, "no"), ("WARN", 1, "no"), ("BLOCK", 3, "no"), ("INCONCLUSIVE", 20, make_http_error(400))],
)
def test_junit_has_failures_exactly_when_the_exit_code_is_nonzero(server, decision, broken_count, response):
    server.generate = lambda body: (
        response if get_system_text(body) == "New." and int(get_user_text(body)[1:]) < broken_count else "ok"
    )
    baseline, candidate = (write_file(f"{text}md", f"---\nmodel: m\n---\n{text}") for text in ("Old.", "New."))
    verdict = pr.gate(baseline, candidate, make_cases(22, tier=["gate"] * 21 + ["report"]))
    suite = ElementTree.fromstring(verdict.to_junit())[0]
    failure_count = len(suite.findall("*/failure") + suite.findall("*/error"))
    assert verdict.decision == decision and bool(failure_count) == bool(verdict.exit_code)
    assert int(suite.get("failures")) + int(suite.get("errors")) == failure_count
    assert (len(suite), suite.get("tests"), suite.get("skipped")) == (23, "23", "1")


@pytest.mark.parametrize("command", ["gate old.md new.md --suite cases.csv --out out.json", "verify full.json"])
def test_redact_removes_case_text_from_every_output(server, monkeypatch, command):
    def generate(body):
        if get_system_text(body) == "Old.":
            return "private label"
        return (
            make_http_error(400, f"cannot read {get_user_text(body)}")
            if "0" in get_user_text(body)
            else "private answer"
        )

    server.generate = generate
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    baseline, candidate = (write_file(f"{name}.md", f"---\nmodel: m\n---\n{name.title()}.") for name in ("old", "new"))
    make_cases(4, input=[f"private input {number}" for number in range(4)], expected="private label").to_csv(
        "cases.csv", index=False
    )
    unredacted = pr.gate(baseline, candidate, "cases.csv").save("full.json").read_text()
    assert all(
        text in unredacted for text in ("private input", "private answer", "private label", "cannot read private")
    )
    result = run_cli(*command.split(), "--markdown", "out.md", "--junit", "out.xml", "--redact")
    assert result.returncode == 1 and "private" not in result.stderr
    for text in [result.stdout, *(path.read_text("utf-8") for path in Path().glob("out.*"))]:
        assert "BLOCK" in text and "private" not in text
