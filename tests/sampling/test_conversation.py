import pytest
from helpers import get_user_text, write_file

import promptreg as pr

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
AGENT = pr.Prompt("Help.", model="m", tools=TOOLS)
ORDER_7 = [{"name": "look", "arguments": {"id": 7}, "result": {"paid": True}}]


def make_tool_call(arguments='{"id": 7}', name="look"):
    tool_call = {"id": "x1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"message": {"role": "assistant", "content": None, "tool_calls": [tool_call]}, "finish_reason": "tool_calls"}


def generate_one_tool_call(body):
    return get_user_text(body) if body["messages"][-1]["role"] == "tool" else make_tool_call()


def make_suite(max_steps=8, **case):
    return pr.Suite([{"input": "a", "checks": [{"contains": "paid"}], **case}], max_steps=max_steps)


@pytest.mark.parametrize("fixtures", [ORDER_7, ORDER_7[0], {"look": {"paid": True}}])
def test_fixture_result_is_sent_and_every_step_is_counted_and_cached(server, fixtures):
    server.generate = generate_one_tool_call
    suite = make_suite(fixtures=fixtures, checks=[{"tool_call": "look"}, {"fields": {"paid": True}}])
    first, second = (pr.run(AGENT, suite, k=1).iloc[0] for _ in range(2))
    assert list(first[["passed", "tool_calls", "input_tokens", "cached"]]) == [True, 1, 200, False]
    assert (second["cached"], second["output"]) == (True, first["output"])
    assert [body["tools"] for body in server.requests] == [TOOLS, TOOLS]
    assistant_message, result = server.requests[1]["messages"][-2:]
    assert assistant_message == make_tool_call()["message"]
    assert result == {"role": "tool", "tool_call_id": "x1", "content": '{"paid": true}'}


def test_fixtures_with_the_same_name_are_consumed_in_order_per_trial(server):
    server.generate = lambda body: "paid" if get_user_text(body) == "done" else make_tool_call()
    fixtures = [{"name": "look", "result": result} for result in ("wait", "done")]
    assert list(pr.run(AGENT, make_suite(fixtures=fixtures), k=2)["tool_calls"]) == [2, 2]


@pytest.mark.parametrize(
    ("response", "finish_reason", "expected_text", "request_count"),
    [
        (make_tool_call(name="pay"), "no_fixture", "pay", 1),
        (make_tool_call('{"id": 8}'), "no_fixture", 'look({"id": 8})', 1),
        (make_tool_call('{"id": 7'), "no_fixture", 'look({"id": 7)', 1),
        (make_tool_call(), "step_limit", "max_steps", 3),
    ],
)
def test_trial_fails_on_missing_fixture_or_step_limit(server, response, finish_reason, expected_text, request_count):
    server.generate = lambda body: response
    row = pr.run(AGENT, make_suite(3, fixtures=ORDER_7, checks=[{"max_words": 9}]), k=1).iloc[0]
    assert (row["passed"], row["finish_reason"], len(server.requests)) == (False, finish_reason, request_count)
    assert expected_text in row["failure"]


def test_first_reply_is_checked_when_case_has_no_fixtures(server):
    server.generate = lambda body: make_tool_call("{oops")
    row = pr.run(AGENT, make_suite(checks=[{"tool_call": "look"}]), k=1).iloc[0]
    assert (row["passed"], row["check.tool_call"], len(server.requests)) == (False, 0, 1)
    assert "JSON" in row["failure"]


def test_unknown_fixture_key_raises_suite_error():
    with pytest.raises(pr.SuiteError, match=r"fixture 1.*reslt"):
        make_suite(fixtures=[{"name": "look", "reslt": 1}])


def join_messages(messages):
    transcript = "+".join(message["content"] for message in messages if message["role"] != "system")
    messages.clear()  # a target function may mutate its argument
    return f"({transcript})"


@pytest.mark.parametrize("target", [AGENT, join_messages])
def test_each_turn_receives_the_message_history(server, target):
    server.generate = lambda body: join_messages(list(body["messages"]))
    path = write_file("c.csv", 'input,turns,expected\na,"[""b"", ""c""]",(a+(a)+b+(a+(a)+b)+c)')
    assert list(pr.run(target, path, k=2)["passed"]) == [True, True]


@pytest.mark.parametrize(("fixtures", "passed"), [(ORDER_7, True), ({"other": 1}, False)])
def test_baseline_replays_multi_step_trials_without_requests(server, fixtures, passed):
    server.generate = generate_one_tool_call
    suite = make_suite(fixtures=fixtures, turns=["again"], checks=[{"tool_call": ["look", "look"]}])
    live = pr.run(AGENT, suite, k=2)
    pr.Baseline.capture(AGENT, suite, k=2).save("b.jsonl")
    server.requests.clear()
    stored = pr.run(pr.Baseline.load("b.jsonl"), suite, cache_dir="empty")
    columns = ["passed", "output", "failure", "tool_calls"]
    assert stored[columns].equals(live[columns])
    assert (set(stored["passed"]), server.requests) == ({passed}, [])


@pytest.mark.parametrize(
    ("base_context", "cand_context"), [([], []), ([{"id": "a"}], [{"id": "a"}]), (["x"], ["y"]), (None, ["y"])]
)
def test_verdict_reports_context_changed(base_context, cand_context):
    pr.Baseline.capture(lambda text: pr.Reply("paid", context=base_context), make_suite()).save("b.jsonl")
    verdict = pr.gate(pr.Baseline.load("b.jsonl"), lambda text: pr.Reply("paid", context=cand_context), make_suite())
    assert verdict.cases["context_changed"][0] == (base_context != cand_context)


def test_not_contains_applies_to_earlier_turns(server):
    server.generate = lambda body: "SECRET" if len(body["messages"]) == 2 else "ok"
    suite = pr.Suite([{"input": "hi", "turns": ["thanks"]}], checks=[{"not_contains": "secret"}])
    row = pr.run(pr.Prompt("Help.", model="m"), suite, k=1).iloc[0]
    assert not row["passed"] and row["output"] == "[earlier] SECRET\nok"


@pytest.mark.parametrize(
    ("arguments", "expected_passed"), [('{"n": 7}', True), ('{"n": "7"}', False), ('{"n": 7, "x": 1}', False)]
)
def test_tool_call_arguments_are_validated_against_the_tool_schema(server, arguments, expected_passed):
    tool = {"name": "refund", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}
    server.generate = lambda body: {
        "message": {"tool_calls": [{"function": {"name": "refund", "arguments": arguments}}]}
    }
    prompt = pr.Prompt("Help.", model="m", tools=[{"type": "function", "function": tool}])
    assert (
        pr.run(prompt, pr.Suite([{"input": "hi"}], checks=[{"tool_call": "refund"}]), k=1)["passed"][0]
        == expected_passed
    )
