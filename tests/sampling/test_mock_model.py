import pytest
from helpers import COMPLAINTS, make_cases, write_file

import promptreg as pr

SUITE = COMPLAINTS / "suite.yaml"
RELEASED_PROMPT = COMPLAINTS / "prompts" / "v3.0.0.md"
CLAUSE = "vulnerability wins even when another issue is larger"


@pytest.mark.parametrize(
    ("replacement", "expected_passed"),
    [(CLAUSE, True), ("vulnerability takes priority", True), ("make a note of it", False)],
)
def test_mock_model_output_depends_on_prompt_triggers(replacement, expected_passed):
    edited = write_file("v3.0.0.md", RELEASED_PROMPT.read_text(encoding="utf-8").replace(CLAUSE, replacement))
    assert pr.run(edited, SUITE, select="block")["passed"].all() == expected_passed


def test_mock_model_is_deterministic_and_ignores_expected(server):
    suite = pr.Suite.load(SUITE).cases[["id", "input"]]
    first, second = (pr.run(RELEASED_PROMPT, suite.assign(expected=expected), cache_dir=expected) for expected in "ab")
    assert first["output"].nunique() > 5
    assert list(first["output"]) == list(second["output"])
    assert not server.requests


def test_real_model_name_does_not_use_the_mock_model(server):
    frame = pr.run(f"{RELEASED_PROMPT}@model-a-2026-06", SUITE, k=1, select="e01")
    assert list(frame["output"]) == ["ok"]


def test_unknown_mock_model_raises_before_any_request(server):
    with pytest.raises(pr.InputError, match="stand-in/model-a-2026-0"):
        pr.run(pr.Prompt("Hi.", model="stand-in/model-a"), make_cases(1))
    assert not server.requests
