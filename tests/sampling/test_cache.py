import itertools
import time
from pathlib import Path

import pytest
from helpers import Server, get_system_text, get_user_text, make_cases, make_http_error, write_file

import promptreg as pr

BASELINE = pr.Prompt("Old.", model="m")
CANDIDATE = BASELINE.replace(text="New.")
DAY_S = 24 * 3600


@pytest.fixture
def counting_server(server):
    """Return a server whose outputs are unique, so that a reused sample is detectable."""
    numbers = itertools.count()
    server.generate = lambda body: str(next(numbers))
    return server


def fail_candidate_c00(body):
    return "no" if (get_system_text(body), get_user_text(body)) == ("New.", "c00") else "ok"


@pytest.mark.parametrize("n", ["honour", "ignore"])
def test_second_run_reads_samples_and_latency_from_cache(counting_server, n):
    counting_server.n = n
    first = pr.run(BASELINE, make_cases(1), k=3)
    counting_server.requests.clear()
    second = pr.run(BASELINE, make_cases(1), k=3)
    assert not counting_server.requests
    assert sorted(first["output"]) == ["0", "1", "2"]
    assert second.drop(columns="cached").equals(first.drop(columns="cached"))
    assert (list(first["cached"]), list(second["cached"])) == ([False] * 3, [True] * 3)


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 0.5},
        {"text": "Old!"},
        {"model": "other"},
        {"seed": 1},
        {"extra_body": {"top_k": 3}},
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
    ],
)
def test_changed_request_parameter_misses_the_cache(counting_server, change):
    pr.run(BASELINE, make_cases(1), k=1)
    assert list(pr.run(BASELINE.replace(**change), make_cases(1), k=1)["output"]) == ["1"]


def test_changed_base_url_misses_the_cache(counting_server, request):
    other_server = Server()
    request.addfinalizer(other_server.stop)
    pr.run(BASELINE, make_cases(1), k=1)
    assert list(pr.run(BASELINE.replace(base_url=other_server.url), make_cases(1), k=1)["output"]) == ["ok"]


def test_raising_k_samples_only_the_additional_trials(counting_server):
    pr.run(BASELINE, make_cases(1), k=3)
    assert list(pr.run(BASELINE, make_cases(1), k=5)["output"]) == list("01234")
    assert [body["n"] for body in counting_server.requests] == [3, 2]


def test_changed_check_rescores_cached_samples_without_requests(server):
    assert list(pr.run(BASELINE, make_cases(1), k=1)["passed"]) == [True]
    assert list(pr.run(BASELINE, make_cases(1, expected="other"), k=1)["passed"]) == [False]
    assert len(server.requests) == 1


def test_failed_request_is_not_cached(server):
    server.generate = lambda body: make_http_error(400)
    assert pr.run(BASELINE, make_cases(1), k=1)["passed"].isna().all()
    server.generate = lambda body: "ok"
    assert list(pr.run(BASELINE, make_cases(1), k=1)["passed"]) == [True]


def test_cases_with_equal_inputs_do_not_share_samples(counting_server):
    assert [pr.run(BASELINE, make_cases(2, input="same"), k=2)["output"].nunique() for _ in range(2)] == [4, 4]


def test_gate_reuses_cached_samples_of_both_arms(server):
    pr.run(BASELINE, make_cases(2))
    pr.run(CANDIDATE, make_cases(2))
    assert pr.gate(BASELINE, CANDIDATE, make_cases(2)).usage.cached_samples == 20
    assert len(server.requests) == 4


def test_identical_arms_do_not_share_samples(server):
    pr.run(BASELINE, make_cases(1))
    server.generate = lambda body: "no"
    row = pr.gate(BASELINE, BASELINE, make_cases(1)).cases.iloc[0]
    assert (row["base_passes"], row["cand_passes"]) == (5, 0)


def test_repeated_gate_returns_the_same_verdict_without_requests(server):
    server.generate = fail_candidate_c00
    first = pr.gate(BASELINE, CANDIDATE, make_cases(3))
    server.requests.clear()
    second = pr.gate(BASELINE, CANDIDATE, make_cases(3))
    assert not server.requests
    assert first.decision == second.decision == "BLOCK"
    assert second.cases.equals(first.cases)


def test_confirmation_samples_are_cached_per_pair_of_arms(server):
    server.generate = fail_candidate_c00
    pr.gate(BASELINE, CANDIDATE, make_cases(3))
    server.requests.clear()
    pr.gate(BASELINE.replace(text="Older."), CANDIDATE, make_cases(3))
    assert any(get_system_text(body) == "New." and "n" not in body for body in server.requests)


@pytest.mark.parametrize(("days", "output"), [(6.9, "0"), (7.1, "1")])
def test_cached_sample_expires_after_seven_days(counting_server, monkeypatch, days, output):
    pr.run(BASELINE, make_cases(1), k=1)
    get_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_time() + days * DAY_S)
    assert list(pr.run(BASELINE, make_cases(1), k=1)["output"]) == [output]


def test_served_model_change_invalidates_cached_samples(server):
    pr.run(BASELINE, make_cases(2), k=2)
    server.served = "m-2"
    assert list(pr.run(BASELINE, make_cases(3), k=2)["served_model"]) == ["m-2"] * 6


def test_gate_repeats_screening_when_served_model_changes_during_confirmation(server):
    server.generate = fail_candidate_c00
    pr.run(BASELINE, make_cases(3))
    pr.run(CANDIDATE, make_cases(3))
    server.served, server.generate = "m-2", lambda body: "ok"
    assert list(pr.gate(BASELINE, CANDIDATE, make_cases(3)).cases["cand_passes"]) == [5, 5, 5]


def test_multi_choice_samples_are_not_reused_in_block_tier(server):
    pr.run(BASELINE, make_cases(1), k=3)
    assert list(pr.run(BASELINE, make_cases(1, tier="block"), k=3)["cached"]) == [False] * 3


def test_cache_dir_is_created_with_a_gitignore(server):
    pr.run(BASELINE, make_cases(1), cache_dir="kept")
    assert [path.name for path in Path().iterdir()] == ["kept"]
    assert Path("kept/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("path", [".promptreg/cache.sqlite/file", ".promptreg"])
def test_unusable_cache_raises_storage_error_before_any_request(server, path):
    write_file(path, "not a database" * 100)
    with pytest.raises(pr.StorageError, match=r"\.promptreg"):
        pr.run(BASELINE, make_cases(1))
    assert not server.requests
