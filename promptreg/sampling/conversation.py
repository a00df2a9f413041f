"""Multi-step trials: tool results replayed from fixtures, and scripted user turns. No tool is executed."""

from dataclasses import replace
from typing import Any

from .._utils import to_text
from ..checks.tools import Fixture, parse_fixtures
from ..core import Case, FinishReason, Reply, Sample
from ..core.trial import sum_optional_values
from .jobs import Chain, Job


def continue_conversation(job: Job, index: int, case: Case, max_steps: int) -> Chain[None]:
    """Request the remaining steps of the sample at `index`, and replace it with the merged conversation."""
    is_chat = "messages" in job.request
    if not (is_chat or case.turns):
        return
    messages = list(job.request["messages"] if is_chat else job.request["args"][0])
    fixtures, turns = parse_fixtures(case.fixtures, case.label), list(case.turns)
    steps, turn_step_count, finish_reason = [job.samples[index]], 1, None
    while reply := steps[-1].reply:
        if is_chat and reply.tool_calls:
            results = [_find_fixture_result(call, fixtures) for call in reply.tool_calls]
            if None in results:  # the failure message reports the last call
                reply.tool_calls.append(reply.tool_calls.pop(results.index(None)))
            if None in results or turn_step_count == max_steps:
                finish_reason = (FinishReason.NO_FIXTURE if None in results else FinishReason.STEP_LIMIT).value
                break
            messages, turn_step_count = (
                messages + _create_tool_messages(reply, results, len(steps)),
                turn_step_count + 1,
            )
        elif turns:
            exchange = [{"role": "assistant", "content": reply.answer}, {"role": "user", "content": turns.pop(0)}]
            messages, turn_step_count = messages + exchange, 1
        else:
            break
        request = job.request | ({"messages": messages} if is_chat else {"args": [messages]})
        yield [step := job.create_follow_up(job.provider, request, index)]
        steps.append(step.samples[index])
    job.samples[index] = _merge_steps(steps, finish_reason)


def _find_fixture_result(call: dict[str, Any], fixtures: list[Fixture]) -> str | None:
    """Return the first matching fixture's result. Equivalent fixtures are consumed in order; the last repeats."""
    matches = [fixture for fixture in fixtures if fixture.matches(call)]
    if len(matches) > 1 and matches[0].arguments == matches[1].arguments:
        fixtures.remove(matches[0])
    return to_text(matches[0].result) if matches else None


def _create_tool_messages(reply: Reply, results: list[str | None], step: int) -> list[dict[str, Any]]:
    calls = [
        {
            "id": f"call_{step}_{index}",
            **{key: value for key, value in call.items() if key not in ("name", "arguments")},
            "type": "function",
            "function": {"name": call["name"], "arguments": to_text(call["arguments"])},
        }
        for index, call in enumerate(reply.tool_calls)
    ]
    responses = [{"role": "tool", "tool_call_id": c["id"], "content": r} for c, r in zip(calls, results, strict=True)]
    return [
        {"role": "assistant", "content": reply.text or None, "tool_calls": calls} | (reply.reasoning or {}),
        *responses,
    ]


def _merge_steps(steps: list[Sample], finish_reason: str | None) -> Sample:
    last, replies = steps[-1], [step.reply for step in steps if step.reply]
    if last.reply is None:
        return last
    reply = replace(
        last.reply,
        tool_calls=[{"name": c["name"], "arguments": c.get("arguments", {})} for r in replies for c in r.tool_calls],
        input_tokens=sum_optional_values(reply.input_tokens for reply in replies),
        output_tokens=sum_optional_values(reply.output_tokens for reply in replies),
        cached_input_tokens=sum_optional_values(reply.cached_input_tokens for reply in replies),
        cache_write_tokens=sum_optional_values(reply.cache_write_tokens for reply in replies),
        cost_usd=sum_optional_values(reply.cost_usd for reply in replies),
        reasoning=None,
        earlier=[reply.answer for reply in replies[:-1] if reply.answer] or None,
        finish_reason=finish_reason or last.reply.finish_reason,
    )
    latency_s = sum_optional_values(step.latency_s for step in steps)
    return last._replace(reply=reply, latency_s=latency_s, is_cached=all(step.is_cached for step in steps))
