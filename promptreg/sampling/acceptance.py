"""The rule that a truncated, refused, filtered or empty output passes only if a positive check accepts it."""

from collections.abc import Sequence

from ..checks.text import is_refusal
from ..core import Check, CheckContext, CheckError, FinishReason, Reply

# A check is positive if it rejects one of these. `max_words` and `not_contains` accept both.
EMPTY_REPLY = Reply("")
_ARBITRARY_REPLY = Reply("lorem")


def describe_incomplete_output(reply: Reply) -> str | None:
    if reply.finish_reason == FinishReason.LENGTH:
        return "truncated"
    if is_refusal(reply):
        return "filtered" if reply.finish_reason == FinishReason.CONTENT_FILTER else "a refusal"
    return None if reply.answer or reply.tool_calls else "empty"


def has_positive_check(checks: Sequence[Check], context: CheckContext) -> bool:
    """Return whether a check other than a judge requires some content."""
    try:
        probes = EMPTY_REPLY, _ARBITRARY_REPLY
        return any(not c.evaluate(reply, context).passed for c in checks if c.evaluate for reply in probes)
    except CheckError:
        return True
