"""Classification of error responses: a `ProviderError` stops the run, and a `RequestError` fails one request."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from .._utils import to_text, truncate
from .._utils.secrets import redact_secrets
from ..core import ErrorKind
from ..errors import ProviderError
from .base import ModelNotFoundError, Request, RequestError, UnsupportedParameterError
from .chat_parsing import unwrap_error

_NO_CREDIT = re.compile(
    "insufficient_quota|credit_balance_exhausted|billing_not_active|billing_hard_limit|_spend_limit_exceeded"
    "|credit balance is too low|reached your specified (workspace )?API usage limits"
)
_NO_MODEL = re.compile("model_not_found|model_decommissioned|DeploymentNotFound")
_UNSUPPORTED = re.compile("(?i)unsupported|not support|unrecogni[sz]ed|unknown (param|name|field)|deprecated")
_TOOLS_WITH_REASONING = re.compile(r"(?i)\btools\b.*(\breasoning.*not supported|/v1/responses)")
_NO_ROUTE = re.compile("No endpoints found that (can handle|support)")
_RETRY_DELAY = re.compile(r'"retryDelay": ?"(\d+(?:\.\d+)?)s"')
_INVALID_KEY = re.compile("invalid_api_key|API_KEY_INVALID|valid API key|API key not valid")


class ErrorContext(NamedTuple):
    request: Request
    address: str
    key_fix: str
    secrets: list[str]
    has_responded: bool  # the model has returned an output in this run, so the configuration is valid


def convert_status_error(error: Any, context: ErrorContext) -> Exception:
    """Convert a `StatusError` to the exception to raise."""
    status, model, body = error.status_code, context.request["model"], to_text(error.body)
    message = unwrap_error(error.body).get("message") or body
    message = " ".join(redact_secrets(to_text(message), context.secrets).split())
    summary = f"HTTP {status}: {truncate(message, 300)}"
    if status == 402 or _NO_CREDIT.search(body):
        return _create_credit_error(summary, context)
    is_forbidden = status == 403 and not context.has_responded and not _NO_MODEL.search(body)
    if status == 401 or is_forbidden or (status == 400 and _INVALID_KEY.search(body)):
        return ProviderError(f"{context.address} rejected the key ({summary}). {context.key_fix}.")
    if status == 400 and "tools" in context.request and _TOOLS_WITH_REASONING.search(message):
        fix = f"Use the Responses API with `model: openai-responses:{model}`."
        return UnsupportedParameterError(f"{model} rejects `tools` while it reasons ({summary}). {fix}", model, "tools")
    if status == 404 and not context.has_responded and _NO_ROUTE.search(message):
        fix = "Remove the unsupported parameter, or set `extra_body: {provider: {require_parameters: false}}`."
        return ProviderError(f"No provider of {model} supports every parameter of the request ({summary}). {fix}")
    if not context.has_responded and (status in (404, 405, 410) or 300 <= status < 400 or _NO_MODEL.search(body)):
        fix = "Check the model name and the base URL, which usually ends in /v1."
        return ModelNotFoundError(f"{context.address} does not serve the model {model!r} ({summary}). {fix}", model)
    mentioned = {str(error.param), *(re.findall(r"\w+", message) if _UNSUPPORTED.search(message) else ())}
    parameters = [name for name in context.request if name in mentioned and name not in ("messages", "model")]
    if not context.has_responded and status in (400, 422) and parameters:
        name = str(error.param) if error.param in parameters else parameters[0]
        fix = "Change or remove it in the prompt."
        return UnsupportedParameterError(f"{model} rejects the parameter `{name}` ({summary}). {fix}", model, name)
    if status in (408, 409, 429) or status >= 500:
        kind = ErrorKind.RATE_LIMIT if status == 429 else ErrorKind.SERVER
        headers = error.headers
        return RequestError(kind, summary, _parse_retry_after(headers, body), headers.get("x-should-retry") != "false")
    return RequestError(ErrorKind.REJECTED, summary)


def convert_malformed_response(content: bytes, context: ErrorContext) -> Exception:
    body = content.decode(errors="replace")
    excerpt = truncate(redact_secrets(body, context.secrets), 200)
    if _NO_CREDIT.search(body):
        return _create_credit_error(excerpt, context)
    return RequestError(ErrorKind.SERVER, f"{context.address} sent a malformed response: {excerpt}")


def _create_credit_error(summary: str, context: ErrorContext) -> ProviderError:
    return ProviderError(f"The account at {context.address} has no credit or quota ({summary}). Add credit.")


def _parse_retry_after(headers: Any, body: str) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return float(match[1]) if (match := _RETRY_DELAY.search(body)) else None
