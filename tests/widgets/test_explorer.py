import re
import time
from pathlib import Path

import ipywidgets
import pytest
from helpers import COMPLAINTS, get_system_text, get_user_text, make_cases, make_http_error, run_cli, write_file

import promptreg as pr

BASELINE = pr.Prompt("Be careful.", model="m")


def iter_widgets(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from iter_widgets(child)


def find_widget(explorer, name):
    return next(widget for widget in iter_widgets(explorer) if f"promptreg-{name}" in widget._dom_classes)


def click_button(explorer, label, wait=True):
    buttons = [
        widget
        for widget in iter_widgets(explorer)
        if isinstance(widget, ipywidgets.Button) and widget.description.startswith(label)
    ]
    assert not buttons[0].disabled
    buttons[0].click()
    return explorer.wait() if wait else explorer


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def regressing_server(server):
    server.generate = lambda body: (
        "<b>no</b> $x$" if "rash" in get_system_text(body) and get_user_text(body) == "c01" else "ok"
    )
    return server


def test_edit_displays_diff_and_cost_estimate_without_requests(server):
    explorer = pr.explore(BASELINE, pr.Suite(make_cases(4), prices={"m": {"input": 1000, "output": 1000}}))
    find_widget(explorer, "text").value = "Be rash."
    explorer.wait()
    assert " rash</code></ins>" in find_widget(explorer, "changes").value
    estimate = find_widget(explorer, "cost").value
    assert re.search(r"\b8\b.*\b40\b", estimate) and "$0.052 to $42.28" in estimate  # requests with and without n; cost
    assert not server.requests


def test_broken_case_displays_grouped_escaped_outputs_and_can_be_confirmed(regressing_server):
    explorer = pr.explore(BASELINE, make_cases(4), new=BASELINE.replace(text="Be rash.")).run()
    assert explorer.answers[["side", "output", "runs"]].values.tolist() == [
        ["before", "ok", 5],
        ["after", "<b>no</b> $x$", 5],
    ]
    assert "&lt;b&gt;no&lt;/b&gt; $x$</code></mark>" in find_widget(explorer, "case").value
    click_button(explorer, "Confirm")
    assert "20/20 → 0/20" in find_widget(explorer, "case").value
    find_widget(explorer, "change").value = "same"
    assert list(explorer.cases["case_id"]) == ["c00", "c02", "c03"]


def test_scope_limits_run_to_broken_cases_and_attempts_keep_every_edit(regressing_server):
    explorer = pr.explore(BASELINE, make_cases(4), new=BASELINE.replace(text="Be rash.")).run()
    find_widget(explorer, "text").value = "Be calm."
    find_widget(explorer, "scope").value = ("broken", "")
    click_button(explorer, "Run")
    assert explorer.cases[["case_id", "change"]].values.tolist() == [["c01", "same"]]
    find_widget(explorer, "text").value = "Be {{ half"
    find_widget(explorer, "attempts").index = 0
    assert explorer.prompt.text == "Be rash." and explorer.cases["change"][0] == "broke"
    assert explorer.attempts[["text", "worse"]].values.tolist() == [["Be rash.", 1], ["Be calm.", 0], ["Be {{ half", 0]]


def test_results_update_during_a_pending_request_and_stop_keeps_them(server):
    server.generate = lambda body: str(server.released.wait()) if get_user_text(body) == "c03" else "ok"
    explorer = click_button(pr.explore(BASELINE, make_cases(4)), "Run", wait=False)
    wait_until(lambda: len(explorer.cases) == 3)
    click_button(explorer, "Stop", wait=False)
    click_button(explorer, "Stop")
    assert "Stopped" in find_widget(explorer, "message").value and len(explorer.cases) == 3


def test_first_stop_keeps_the_requests_in_flight(server, capsys):
    server.generate = lambda body: str(server.released.wait())
    explorer = click_button(pr.explore(BASELINE, make_cases(4), concurrency=2), "Run", wait=False)
    wait_until(lambda: len(server.requests) == 2)
    click_button(explorer, "Stop", wait=False)
    wait_until(lambda: "Stopping" in capsys.readouterr().err)
    server.released.set()
    assert (len(explorer.wait().cases), len(server.requests)) == (1, 2)


def test_holdout_case_is_hidden_and_blocks_the_gate(regressing_server):
    suite = make_cases(4, tags=["", "holdout", "", ""])
    explorer = pr.explore(BASELINE, suite, new=BASELINE.replace(text="Be rash.")).run()
    assert "c01" not in map(get_user_text, regressing_server.requests)
    click_button(explorer, "Run the whole gate")
    assert explorer.verdict.decision == "BLOCK" and "c01" not in list(explorer.cases["case_id"])
    assert not any("no&lt;" in widget.value for widget in iter_widgets(explorer) if isinstance(widget, ipywidgets.HTML))


@pytest.mark.parametrize(
    ("field", "value", "expected_text"),
    [
        ("text", "Be {{ rash", "template"),
        ("parameters", "temprature: 1", "temperature"),
        ("model", "locked", "OPENAI_API_KEY"),
    ],
)
def test_input_error_is_displayed_and_the_edit_is_kept(server, field, value, expected_text):
    server.generate = lambda body: make_http_error(401) if body["model"] == "locked" else "ok"
    explorer = pr.explore(BASELINE, make_cases(2))
    find_widget(explorer, field).value = value
    explorer.run()
    assert expected_text in find_widget(explorer, "message").value and find_widget(explorer, field).value == value


def test_export_does_not_overwrite_files_and_writes_a_verifiable_verdict():
    prompts = COMPLAINTS / "prompts"
    explorer = pr.explore(prompts / "v3.0.0.md", COMPLAINTS / "suite.yaml", new=prompts / "v3.1.0.md")
    write_file("output/prompt.md", "mine")
    click_button(click_button(explorer, "Run the whole gate"), "Export")
    assert "prompt.md" in find_widget(explorer, "message").value and Path("output/prompt.md").read_text() == "mine"
    find_widget(explorer, "prompt-path").value = "next.md"
    click_button(explorer, "Export")
    assert run_cli("verify", "output/verdict.json").returncode == 0
    write_file("next.md", "edited since")
    assert run_cli("verify", "output/verdict.json").returncode == 2


def test_export_rejects_verdict_after_candidate_or_baseline_changes(server):
    make_cases(2).to_csv("c.csv", index=False)
    explorer = click_button(
        pr.explore(BASELINE.save("p.md"), "c.csv", new=BASELINE.replace(text="Be calm.")), "Run the whole gate"
    )
    find_widget(explorer, "text").value = "Be rash."
    assert find_widget(explorer, "outdated").value
    find_widget(explorer, "text").value = "Be calm."
    write_file("p.md", "A newer version")
    assert (
        "p.md" in find_widget(click_button(explorer, "Export"), "message").value
        and not Path("output/verdict.json").exists()
    )


def test_save_does_not_overwrite_an_externally_modified_file(server):
    explorer = click_button(pr.explore(BASELINE, make_cases(2)), "Save")
    write_file("output/prompt.md", "mine")
    assert (
        "prompt.md" in find_widget(click_button(explorer, "Save"), "message").value
        and Path("output/prompt.md").read_text() == "mine"
    )


def test_failed_confirmation_requests_leave_the_case_unchanged(regressing_server):
    explorer = pr.explore(BASELINE, make_cases(2), new=BASELINE.replace(text="Be rash.")).run()
    case_html = find_widget(explorer, "case").value
    regressing_server.generate = lambda body: make_http_error(400, "too long")
    assert "too long" in find_widget(click_button(explorer, "Confirm"), "message").value
    assert find_widget(explorer, "case").value == case_html
