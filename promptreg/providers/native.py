"""OpenAI Responses, Anthropic Messages and Gemini, called through pydantic-ai's direct API."""

import asyncio
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

lazy import openai
lazy from pydantic_ai.direct import model_request
lazy from pydantic_ai.exceptions import ModelFeatureUnsupportedError

from .._utils import hash_value, truncate
from .._utils.secrets import redact_secrets
from ..core import ErrorKind
from ..errors import ProviderError
from .base import Completion, Provider, Request, RequestError, StreamSlice, offset_seed
from .chat import validate_url
from .credentials import Credentials
lazy from .chat_errors import ErrorContext, convert_malformed_response, convert_status_error
lazy from .chat_http import StatusError
lazy from .chat_parsing import parse_rejection
lazy from .native_http import PLACEHOLDER_KEY, Exchange, NativeClient, current_exchange
lazy from .native_messages import convert_messages, convert_response
lazy from .native_parameters import convert_parameters, create_parameter_error, verify_parameters


class _Api(NamedTuple):
    extra: str
    module: str
    url: str
    url_variable: str
    key_variables: tuple[str, ...]


_APIS = {
    "openai-responses": _Api(
        "responses", "openai", "https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)
    ),
    "anthropic": _Api(
        "anthropic", "anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",)
    ),
    "google": _Api(
        "google",
        "google",
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ),
}


class NativeProvider(Provider):
    """With an explicit `base_url`, only the key in `key_variable` is sent, never the default credentials."""

    supports_n = False

    def __init__(self, api: str, base_url: str | None, key_variable: str | None) -> None:
        self._api, defaults, self._is_default = api, _APIS[api], base_url is None
        self._url = (base_url or os.environ.get(defaults.url_variable) or defaults.url).strip().rstrip("/")
        validate_url(self._url, defaults.url_variable if self._is_default else "base_url")
        if api != "openai-responses":  # these SDKs append the API version
            self._url = self._url.removesuffix("/v1").removesuffix("/v1beta")
        requires_key = key_variable is not None or (self._is_default and self._url == defaults.url)
        if key_variable is None and self._is_default:
            key_variable = next(filter(os.environ.get, defaults.key_variables), defaults.key_variables[0])
        self._credentials = Credentials(key_variable, requires_key)
        self.cache_id = hash_value([api, self._url])
        self._responding_models: set[str] = set()
        self._validated_hashes: set[str] = set()
        self._models: dict[str, Any] = {}

    def validate_request(self, request: Request) -> None:
        """Serialize the request without sending it, and look for each parameter in the body.

        pydantic-ai drops or clamps some parameters without a warning, so only the body is reliable.
        """
        request = request | {"messages": [{"role": "user", "content": "validation"}]}
        if (request_hash := hash_value(request)) in self._validated_hashes:
            return
        self._require_extra()
        # A separate thread, because the caller's thread may have a running event loop.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(1) as executor:
            executor.submit(asyncio.run, self._verify_body(request)).result()
        self._validated_hashes.add(request_hash)

    async def _verify_body(self, request: Request) -> None:
        current_exchange.set(exchange := Exchange(is_dry_run=True))
        async with NativeClient(self._is_default, "") as client:
            model = self._create_model(request["model"], client, PLACEHOLDER_KEY)
            arguments = convert_parameters(request, self._api, model.profile, None)
            try:
                await model_request(model, convert_messages(request, None), instrument=False, **arguments)
            except ModelFeatureUnsupportedError as error:
                names = {"native_output": "response_format", "tool_choice": "tool_choice"}
                name = names.get(error.feature, "tools")
                raise create_parameter_error(request, name, str(error)) from None
            except Exception as error:
                if "NativeOutput" in str(error):  # pydantic-ai's name for a JSON schema
                    raise create_parameter_error(request, "response_format") from None
                if exchange.body is None:
                    raise ProviderError(f"{request['model']} cannot send this prompt: {error}") from None
        verify_parameters(request, self._api, model.profile, exchange.body)

    def _require_extra(self) -> None:
        defaults = _APIS[self._api]
        try:
            import_module(f"pydantic_ai.models.{defaults.module}")
        except ImportError:
            raise ProviderError(
                f"`{self._api}:` models require the `{defaults.extra}` extra. "
                f"In the promptreg clone, run: pip install '.[{defaults.extra}]'"
            ) from None

    def open(self) -> None:
        self._require_extra()
        self._credentials.validate_key(self._url)
        self._client, self._models = NativeClient(self._is_default, self._credentials.key), {}

    def _create_model(self, name: str, client: Any, key: str) -> Any:
        # The scheduler retries, and the attempts would multiply. google-genai does not retry by default.
        options: dict[str, Any] = {"api_key": key, "base_url": self._url, "http_client": client}
        module = _APIS[self._api].module
        models, providers = (import_module(f"pydantic_ai.{package}.{module}") for package in ("models", "providers"))
        if self._api == "google":
            model_class, provider = models.GoogleModel, providers.GoogleProvider(**options)
        elif self._api == "anthropic":
            sdk_client = import_module("anthropic").AsyncAnthropic(**options, max_retries=0)
            model_class, provider = models.AnthropicModel, providers.AnthropicProvider(anthropic_client=sdk_client)
        else:
            sdk_client = openai.AsyncOpenAI(**options, max_retries=0)
            model_class, provider = models.OpenAIResponsesModel, providers.OpenAIProvider(openai_client=sdk_client)
        # A transformer would remove schema keywords, and so hide an edit from the gate.
        return model_class(name.partition(":")[2], provider=provider, profile={"json_schema_transformer": None})

    async def complete(self, request: Request, samples: StreamSlice) -> Completion:
        self.validate_request(request)
        if (name := request["model"]) not in self._models:
            self._models[name] = self._create_model(name, self._client, self._credentials.key or PLACEHOLDER_KEY)
        model = self._models[name]
        request = offset_seed(request, samples)
        has_breakpoints = self._api == "anthropic" or model.profile.get("openai_supports_prompt_cache_breakpoints")
        arguments = convert_parameters(request, self._api, model.profile, samples.prefix)
        token = current_exchange.set(exchange := Exchange())
        try:
            messages = convert_messages(request, samples.prefix if has_breakpoints else None)
            response = await model_request(model, messages, instrument=False, **arguments)
            completion = convert_response(response, exchange, self._credentials.secrets)
        except Exception as error:
            if (failure := exchange.response) is not None and (
                rejection := parse_rejection(_parse_error(failure).body, failure.status_code)
            ):
                return rejection
            raise self._convert_error(error, exchange, request) from None  # the cause may hold a key
        finally:
            current_exchange.reset(token)
        self._responding_models.add(name)
        return completion

    async def close(self) -> None:
        await self._client.aclose()

    def _convert_error(self, error: Exception, exchange: Exchange, request: Request) -> Exception:
        if (response := exchange.response) is None:
            cause = truncate(redact_secrets(str(exchange.error or error), self._credentials.error_secrets), 200)
            if exchange.body is None:
                return RequestError(ErrorKind.REJECTED, f"cannot convert the messages for {self._api} ({cause})")
            return RequestError(ErrorKind.CONNECTION, f"no response from {self._url} ({cause})")
        context = ErrorContext(
            request,
            self._url,
            self._credentials.rejection_advice,
            self._credentials.error_secrets,
            request["model"] in self._responding_models,
        )
        if response.is_success:
            return convert_malformed_response(response.content, context)
        return convert_status_error(_parse_error(response), context)


def _parse_error(response: Any) -> StatusError:
    return StatusError(response.status_code, response.content, response.headers)
