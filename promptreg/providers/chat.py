"""An OpenAI-compatible chat completions endpoint."""

import os
from urllib.parse import urlsplit

lazy import aiohttp

from .._utils import hash_value, truncate
from .._utils.secrets import get_custom_headers, redact_secrets
from ..core import ErrorKind
from ..errors import ProviderError
from .base import Completion, Provider, Request, RequestError, StreamSlice, offset_seed
from .credentials import Credentials
lazy from .chat_caching import build_cache_fields, may_reject_cache_fields
lazy from .chat_errors import ErrorContext, convert_malformed_response, convert_status_error
lazy from .chat_http import JsonClient, StatusError
lazy from .chat_parsing import MalformedResponseError, parse_completion, parse_rejection
lazy from .chat_servers import add_server_fields, identify_server, reject_ignored_parameters

_OPENAI_URL = "https://api.openai.com/v1"


class ChatProvider(Provider):
    """With an explicit `base_url`, only the key in `key_variable` is sent, never the default credentials."""

    def __init__(self, base_url: str | None, key_variable: str | None) -> None:
        self._is_default = base_url is None
        self._url = (base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL).strip().rstrip("/")
        requires_key = key_variable is not None or (self._is_default and self._url == _OPENAI_URL)
        self._credentials = Credentials(key_variable or ("OPENAI_API_KEY" if self._is_default else None), requires_key)
        validate_url(self._url, "OPENAI_BASE_URL" if self._is_default else "base_url")
        self._address = urlsplit(self._url)._replace(fragment="").geturl()
        self.cache_id = hash_value(self._address)
        self._responding_models: set[str] = set()
        self._models_without_cache_fields: set[str] = set()
        self._server = identify_server(self._url)

    def validate_request(self, request: Request) -> None:
        reject_ignored_parameters(request, self._server)

    def open(self) -> None:
        alternative = ", or set OPENAI_BASE_URL to another endpoint" if self._is_default else ""
        self._credentials.validate_key(self._address, alternative)
        self._client = JsonClient(f"{self._url}/chat/completions", self._build_headers())

    def _build_headers(self) -> dict[str, str]:
        headers = {"authorization": f"Bearer {self._credentials.key}"} if self._credentials.key else {}
        if self._is_default:  # the variables that the openai SDK reads
            variables = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
            headers |= {name: value for name, variable in variables.items() if (value := os.environ.get(variable))}
            headers |= {name.lower(): value for name, value in get_custom_headers().items()}
        return headers

    async def complete(self, request: Request, samples: StreamSlice) -> Completion:
        body = offset_seed(request | {"n": samples.size} if samples.size > 1 else dict(request), samples)
        try:
            content = await self._post_with_cache_fields(add_server_fields(body, self._server), samples)
        except StatusError as error:
            if rejection := parse_rejection(error.body, error.status_code):
                return rejection
            raise convert_status_error(error, self._create_error_context(request)) from None  # the cause may hold a key
        except aiohttp.ClientError as error:
            cause = truncate(redact_secrets(str(error.__cause__ or error), self._credentials.error_secrets), 200)
            raise RequestError(ErrorKind.CONNECTION, f"no response from {self._address} ({cause})") from None
        try:
            completion = parse_completion(content, request, self._credentials.secrets)
        except MalformedResponseError:
            raise convert_malformed_response(content, self._create_error_context(request)) from None
        self._responding_models.add(request["model"])
        return completion

    async def _post_with_cache_fields(self, body: Request, samples: StreamSlice) -> bytes:
        model = body["model"]
        fields = {} if model in self._models_without_cache_fields else build_cache_fields(body, samples.prefix)
        is_first_single_request = samples.size == 1 and model not in self._responding_models
        try:
            return await self._client.post(body | fields)
        except StatusError as error:
            if not (fields and may_reject_cache_fields(error, is_first_single_request)):
                raise
        content = await self._client.post(body)
        self._models_without_cache_fields.add(model)
        return content

    async def close(self) -> None:
        await self._client.close()

    def _create_error_context(self, request: Request) -> ErrorContext:
        has_responded = request["model"] in self._responding_models
        return ErrorContext(
            request, self._address, self._credentials.rejection_advice, self._credentials.error_secrets, has_responded
        )


def validate_url(url: str, setting: str) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ProviderError(f"{setting} must be a URL such as http://localhost:11434/v1.")
    if "@" in parts.netloc or parts.query:
        raise ProviderError(f"{setting} must not contain a login or a query. Put the key in an environment variable.")
