from html.parser import HTMLParser

import pytest
from helpers import make_runs

import promptreg as pr

UNTRUSTED_TEXT = "a<b & </td><script>x</script> $x$ \x1b[2J\n::error::no ##[error]"


def make_verdict():
    base = make_runs({UNTRUSTED_TEXT: "11111"}, tier="block", kind=UNTRUSTED_TEXT, input=UNTRUSTED_TEXT, output="fine")
    return pr.decide(base, base.assign(passed=False, output=UNTRUSTED_TEXT, failure=UNTRUSTED_TEXT))


def test_terminal_report_escapes_control_codes_and_ci_commands():
    report = str(make_verdict())
    assert "5/5 → 0/5" in report and "a<b & </td>" in report
    assert "\x1b" not in report and "##[" not in report
    assert not [line for line in report.splitlines() if line.strip().startswith("::")]


def make_suite():
    return pr.Suite([{"input": "a", "expected": "a", "kind": UNTRUSTED_TEXT}])


@pytest.mark.parametrize(
    "render_html",
    [
        lambda: make_verdict()._repr_html_(),
        lambda: make_verdict().to_html().partition("<body>")[2].rpartition("</body>")[0],
        lambda: make_suite()._repr_html_(),
        lambda: pr.Prompt(UNTRUSTED_TEXT)._repr_html_(),
        lambda: pr.Baseline.capture(lambda text: text, make_suite())._repr_html_(),
    ],
)
def test_html_escapes_markup_and_mathjax_delimiters(render_html):
    stack, texts = [], []

    class TextCollector(HTMLParser):
        def handle_starttag(self, tag, attributes):
            stack.append(tag)

        def handle_endtag(self, tag):
            assert stack.pop() == tag

        def handle_data(self, data):
            texts.append((stack[-1], data))

    TextCollector().feed(render_html())
    assert all(tag == "code" for tag, text in texts if "$" in text)  # costs included
    untrusted_nodes = [(tag, text) for tag, text in texts if "a<b" in text]
    assert untrusted_nodes
    assert all(tag == "code" and "a<b & </td><script>x</script>" in text for tag, text in untrusted_nodes)
