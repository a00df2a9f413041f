"""The provider interface and its errors."""

import zlib
from math import ceil
from typing import Any, NamedTuple

from .._utils import to_text
from .._utils.secrets import redact_data
from ..core import ErrorKind, Reply
from ..errors import ProviderError

type Request = dict[str, Any]  # a chat completions body, or a function's `args` and `kwargs`

SCREENING_STREAM = "screen"


class SharedPrefix(NamedTuple):
    """The start of several requests: the tools, the earlier messages, and `length` characters of one text message."""

    message_index: int
    length: int
    key: str  # identifies the prefix


class StreamSlice(NamedTuple):
    """`size` consecutive samples of a stream. Samples of different streams are independent."""

    stream: str
    start: int
    size: int
    prefix: SharedPrefix | None = None  # set if other requests would read it from the provider's prompt cache


class Completion(NamedTuple):
    replies: list[Reply]
    served_model: str | None = None
    latency_s: float | None = None  # set if the provider measures it more accurately than the scheduler
    service_tier: str | None = None  # as the response reports it
    is_rejection: bool = False  # an error response that is scored; it says nothing about the served model or `n`


class RequestError(Exception):
    """One request produced no output. `kind` selects the retry policy."""

    def __init__(
        self, kind: ErrorKind, message: str, retry_after_s: float | None = None, allows_retry: bool = True
    ) -> None:
        super().__init__(message)
        self.kind, self.retry_after_s, self.allows_retry = kind, retry_after_s, allows_retry


class ModelNotFoundError(ProviderError):
    def __init__(self, message: str, model: str | None) -> None:
        super().__init__(message)
        self.model = model


class UnsupportedParameterError(ProviderError):
    def __init__(self, message: str, model: str, parameter: str) -> None:
        super().__init__(message)
        self.model, self.parameter = model, parameter


class Provider:
    cache_id: str | None = None  # identifies the provider in the cache; None if its outputs must not be cached
    default_timeout_s: float | None = 120
    supports_n = True  # False if multi-choice requests are known to be unavailable

    def validate_request(self, request: Request) -> None:
        """Raise UnsupportedParameterError if the endpoint is known to drop or ignore a parameter. Sends nothing."""

    def open(self) -> None:
        """Prepare for the first request, or raise ProviderError."""

    async def complete(self, request: Request, samples: StreamSlice) -> Completion:
        """Return up to `samples.size` replies, or raise RequestError."""
        raise NotImplementedError

    async def close(self) -> None:
        """Release any connections."""


def offset_seed(request: Request, samples: StreamSlice) -> Request:
    """Vary any `seed` by sample, because one seed on every request would give copies of one sample."""
    if not isinstance(request.get("seed"), int):
        return request
    offset = 0 if samples.stream == SCREENING_STREAM else zlib.crc32(samples.stream.encode())
    return request | {"seed": (request["seed"] + offset + samples.start) % (2**31 - samples.size)}


def redact_reply(reply: Reply, secrets: list[str]) -> Reply:
    return Reply(**redact_data(reply.to_dict(), secrets)) if secrets else reply


def estimate_tokens(text: str) -> int:
    return ceil(len(text.encode(errors="replace")) / 4)


def estimate_input_tokens(request: Request) -> int:
    parts = [message.get("content") for message in request.get("messages", [])] + request.get("tools", [])
    return sum(estimate_tokens(to_text(part)) for part in parts)
