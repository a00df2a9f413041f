import asyncio
import sys
import threading

import pytest
from helpers import make_cases

import promptreg as pr


async def echo_input(text):
    await asyncio.sleep(0)
    return text


@pytest.mark.parametrize(
    "function", [lambda text: text, echo_input, lambda text: echo_input(text), pr.Prompt("Hi.", model="m")]
)
def test_run_is_repeatable_inside_a_running_event_loop(server, function):
    server.generate = lambda body: "c00"

    async def run_cell():
        return [list(pr.run(function, make_cases(1), k=k)["output"]) for k in (1, 2)]

    assert asyncio.run(run_cell()) == [["c00"], ["c00", "c00"]]


def test_function_outputs_are_not_cached():
    outputs = iter("ab")

    def get_next_output(text):
        return next(outputs)

    assert [pr.run(get_next_output, make_cases(1), k=1)["output"][0] for _ in range(2)] == ["a", "b"]


@pytest.mark.parametrize(
    ("result", "output"), [({"a": True}, '{"a": true}'), (None, ""), (3, "3"), (pr.Reply("hi"), "hi")]
)
def test_function_return_value_is_converted_to_output_text(result, output):
    assert list(pr.run(lambda text: result, make_cases(1), k=1)["output"]) == [output]


async def raise_cancelled_error(text):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("function", "expected_text"),
    [
        (lambda text: 1 / 0, "ZeroDivisionError"),
        (lambda text: sys.exit(0), "SystemExit"),
        (lambda text: next(iter([])), "StopIteration"),
        (lambda text: object(), "object"),
        (raise_cancelled_error, "CancelledError"),
    ],
)
def test_function_exception_is_a_trial_error_and_the_run_continues(function, expected_text):
    frame = pr.run(lambda text: function(text) if text == "c00" else "ok", make_cases(2), k=1)
    assert list(frame["passed"].isna()) == [True, False]
    assert expected_text in frame["error"][0]


def test_function_timeout_is_a_trial_error_and_is_not_retried():
    released, calls = threading.Event(), []
    frame = pr.run(lambda text: calls.append(text) or released.wait(), make_cases(1), k=1, timeout=0.2)
    released.set()
    assert frame["passed"].isna().all() and "0.2 s" in frame["error"][0]
    assert calls == ["c00"]


def test_function_cannot_mutate_the_case_input():
    def append_message(messages):
        messages.append({"role": "assistant", "content": "hi"})
        return len(messages)

    assert list(pr.run(append_message, make_cases(1, input=[[{"role": "user", "content": "hi"}]]), k=2)["output"]) == [
        "2",
        "2",
    ]
