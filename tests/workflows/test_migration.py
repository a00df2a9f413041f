import re

import pytest
from helpers import Server, get_system_text, get_user_text, make_cases, make_http_error, make_runs

import promptreg as pr
from promptreg.providers.base import Provider, UnsupportedParameterError

BASELINE = pr.Prompt("old", model="a", temperature=0.5, max_tokens=20)


def test_attribute_identifies_prompt_model_either_or_pair_as_cause(server):
    def generate(body):
        prompt, model = get_system_text(body) == "new", body["model"] == "b"
        broken = {"c00": prompt, "c01": model, "c02": prompt or model, "c03": prompt and model}
        return "wrong" if broken.get(get_user_text(body)) else "ok"

    server.generate = generate
    table = pr.attribute(BASELINE, BASELINE.replace(text="new", model="b"), make_cases(6), runs=8).set_index("case_id")
    assert table["cause"].to_dict() == {"c00": "prompt", "c01": "model", "c02": "either", "c03": "pair"}
    assert table.loc["c01", ["old", "new_prompt", "new_model", "new"]].tolist() == [1, 1, 0, 0]


def test_migration_note_ranks_candidates_across_endpoints_and_includes_rollback(server):
    def generate(body):
        if body["model"] == "strict" and (rejected := body.keys() & {"temperature", "max_tokens"}):
            return make_http_error(400, f"Unsupported parameter: '{min(rejected)}'")
        return "ok"

    server.generate, other_server = generate, Server()
    other_server.generate = lambda body: "I can't help with that." if get_user_text(body) < "c02" else "ok"
    suite = pr.Suite(make_cases(20, kind=["x", "y"] * 10), prices={"a": {"input": 1, "output": 10}})
    note = pr.migration_note(BASELINE, [BASELINE.replace(model="shy", base_url=other_server.url), "strict"], suite)
    other_server.stop()
    assert {name: verdict.decision for name, verdict in note.verdicts.items()} == {"shy": "BLOCK", "strict": "PASS"}
    assert "**Switch to strict" in note
    assert "temperature" in note.replace(str(BASELINE), "") and "max_completion_tokens" in note
    assert "| 0.0% | 10.0% |" in note and re.search(r"1,000 requests \| \W*0\.20*\W* \| unknown", note)
    assert "I can't help with that." in note and str(BASELINE) in note


def test_migration_note_reports_overall_increase_and_broken_cases():
    base = make_runs({f"c{n}": "1" if n < 50 else "0" for n in range(100)}, model="march", output="private")
    cand = make_runs({f"c{n}": "0" if n < 15 or n > 91 else "1" for n in range(100)}, model="june", output="private")
    note = pr.migration_note(base, cand, redact=True)
    recommendation = note.partition("<details>")[0]
    assert "+27.0" in recommendation and re.search(r"Newly failing\D*15\b", recommendation)
    assert (
        [verdict.decision for verdict in note.verdicts.values()] == ["WARN"]
        and "warning" in recommendation
        and "private" not in note
    )


def make_measured_runs(model, latency_s=1.0, failing_case=None):
    outcomes = {f"c{index:02}": "11110" if index == failing_case else "11111" for index in range(20)}
    return make_runs(outcomes, model=model).assign(latency_s=latency_s, input_tokens=1000, output_tokens=100)


@pytest.mark.parametrize(
    ("price", "latency_s", "expected_text"),
    [(7.9, 1, "cost is 7.9×"), (1, 3, "median latency is 3.0×"), (1.1, 1.1, "Switch to b. It passes the gate.")],
)
def test_recommendation_states_a_large_increase_in_cost_or_latency(price, latency_s, expected_text):
    prices = {"a": {"input": 1, "output": 10}, "b": {"input": price, "output": 10 * price}}
    suite = pr.Suite(make_cases(20), prices=prices)
    lines = pr.migration_note(make_measured_runs("a"), make_measured_runs("b", latency_s), suite).splitlines()
    assert expected_text in lines[2]
    assert re.search(
        rf"(?s)Pass rate.*2\.00.*{2 * price:.2f}.*1\.00 s.*{latency_s:.2f} s.*20 cases of", "".join(lines[:11])
    )


def test_migration_note_uses_list_prices_without_a_suite():
    note = pr.migration_note(make_measured_runs("gpt-4o-mini"), make_measured_runs("gpt-4o"))
    assert "cost is 16.7×" in note and "without prompt caching" in note


def test_passing_recommendation_counts_the_cases_with_a_lower_pass_rate():
    note = pr.migration_note(make_measured_runs("a"), make_measured_runs("b", failing_case=3))
    assert "lower on 1 case" in note.splitlines()[2] and "No regression detected" not in note


def test_migration_note_collapses_details_and_escapes_their_summaries():
    name = "</summary>\n\n<img src=x>"
    candidates = {f"{name}{index}": make_measured_runs("b", failing_case=index) for index in range(12)}
    note = pr.migration_note(make_measured_runs("a"), candidates)
    assert len(note.partition("<details>")[0].splitlines()) < 40
    summaries = re.findall(r"^<details><summary>(.*)</summary>$", note, re.MULTILINE)
    assert len(summaries) == note.count("</details>") == 14 and "<img" not in "".join(summaries)


@pytest.mark.parametrize("is_base_recorded", [False, True])
@pytest.mark.parametrize(
    ("unsupported", "expected_text"),
    [
        ({"seed"}, "seed, which was omitted"),
        ({"max_completion_tokens"}, "max_completion_tokens, which was sent as max_tokens"),
        ({"max_completion_tokens", "max_tokens"}, "max_completion_tokens, which was omitted"),
    ],
)
def test_parameter_that_the_server_ignores_is_a_stated_adaptation(
    server, monkeypatch, is_base_recorded, unsupported, expected_text
):
    def validate_request(self, request):
        if request["model"] == "b" and (names := unsupported & request.keys()):
            raise UnsupportedParameterError("The server ignores this parameter.", "b", min(names))

    for provider_class in (Provider, *Provider.__subclasses__()):
        monkeypatch.setattr(provider_class, "validate_request", validate_request)
    prompt, cases = pr.Prompt("old", model="a", seed=1, max_completion_tokens=20), make_cases(3)
    note = pr.migration_note(pr.run(prompt, cases) if is_base_recorded else prompt, prompt.replace(model="b"), cases)
    assert expected_text in note.partition("<details>")[0]
    assert not any(unsupported & body.keys() for body in server.requests if body["model"] == "b")


def test_max_cost_covers_all_migration_candidates(server):
    suite = pr.Suite(make_cases(3), prices={model: {"input": 1, "output": 10} for model in "abc"})
    cost = pr.migration_note(BASELINE, "b", suite, cache_dir="unlimited").verdicts["b"].usage.cost
    note = pr.migration_note(BASELINE, ["b", "c"], suite, max_cost=1.2 * cost)
    assert [verdict.decision for verdict in note.verdicts.values()] == ["PASS", "INCONCLUSIVE"]
    assert sum(verdict.usage.cost for verdict in note.verdicts.values()) <= 1.2 * cost


def test_migration_note_requires_a_suite_for_prompts():
    with pytest.raises(pr.InputError, match="suite"):
        pr.migration_note(BASELINE, "b")
