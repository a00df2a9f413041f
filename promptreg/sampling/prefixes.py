"""The prefix that several requests share, which a provider's prompt cache can store."""

from collections.abc import Sequence
from itertools import takewhile

from .._utils import hash_value
from ..providers.base import Request, SharedPrefix, estimate_input_tokens

# Under the smallest prefixes that providers cache, 512 and 1,024 tokens, because token counts are estimates.
_MIN_ANTHROPIC_TOKENS, _MIN_TOKENS = 400, 800
_MIN_PARTIAL_LENGTH = 200  # a message is not split for less


def find_shared_prefix(requests: Sequence[Request]) -> SharedPrefix | None:
    """Return the longest prefix that ends with a text message or a line of one; None if it is too short to cache."""
    shared: list[dict[str, object]] = []
    for messages in zip(*(request["messages"] for request in requests), strict=False):
        first = messages[0]
        if all(message == first for message in messages):
            shared.append(first)
            continue
        if all(isinstance(m.get("content"), str) and m["role"] == first["role"] for m in messages):
            texts = [message["content"] for message in messages]
            # The lines that the first and last texts in sorted order share are shared by all.
            pairs = zip(min(texts).split("\n")[:-1], max(texts).split("\n")[:-1], strict=False)
            text = "".join(f"{line}\n" for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            if len(text) >= _MIN_PARTIAL_LENGTH:
                shared.append(first | {"content": text})
        break
    while shared and not (isinstance(shared[-1].get("content"), str) and shared[-1]["content"]):
        shared.pop()
    prefix = requests[0] | {"messages": shared}
    min_tokens = _MIN_ANTHROPIC_TOKENS if requests[0]["model"].startswith("anthropic:") else _MIN_TOKENS
    if not shared or estimate_input_tokens(prefix) < min_tokens:
        return None
    return SharedPrefix(len(shared) - 1, len(str(shared[-1]["content"])), hash_value(prefix))
