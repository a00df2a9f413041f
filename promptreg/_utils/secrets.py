"""Redaction of API keys from text that is stored or displayed."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

SECRET_MARKER = "[redacted secret]"  # in a reply it fails the trial, so ordinary text must not contain it
_SECRET_NAME = re.compile(
    r"(?i)auth(?!or(?!i[sz]))|key(?!board|word)|token(?!i[sz]er)|secret|passw|credential|cookie|signature"
)
_SETTING_NAME = re.compile(r"(?i)[_-](file|path|dir|sock|env|name|model|type|method|header)$|max_\w*tokens")
_PUBLIC_ADDRESS = re.compile(r"(?i)(?!.*secret)\w*_(url|uri|endpoint|domain|host)=[^@?]*")  # matches NAME=VALUE
_KEY_FORMAT = re.compile(r"^(gsk|sk|hf|r8|gh[a-z])_(?=.*[A-Z\d])|[^\W_]{24}|(?=[^\W_]*\d)[^\W_]{16}|^AIza")


def get_custom_headers() -> dict[str, str]:
    """Return the headers that the openai SDK adds from OPENAI_CUSTOM_HEADERS."""
    lines = [line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
    return {name.strip(): value.strip() for name, colon, value in lines if colon}


def find_secrets(variables: Mapping[str, str]) -> list[str]:
    """Return the values in `variables` and the custom headers whose name and form indicate a secret.

    A placeholder key such as "ollama" is excluded: redacting it from an output would change the score.
    """
    entries = [*variables.items(), *get_custom_headers().items()]
    values = [
        value
        for name, value in entries
        if _SECRET_NAME.search(name)
        and not (_SETTING_NAME.search(name) or _PUBLIC_ADDRESS.fullmatch(f"{name}={value}"))
    ]
    tokens = [token for value in values for token in (value.strip(), *value.split()[-1:])]
    tokens = [token for token in dict.fromkeys(tokens) if not (token.startswith("/") and os.path.lexists(token))]
    return [token for token in tokens if len(token) >= 20 or (len(token) >= 8 and re.search(r"\d|^sk-", token))]


def is_api_key(name: str) -> bool:
    """Return whether `name`, given as the name of an environment variable, appears to be a key instead."""
    return name not in os.environ and bool(_KEY_FORMAT.search(name) or name in find_secrets(os.environ))


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # one secret may contain another
        text = text.replace(secret, SECRET_MARKER).replace(json.dumps(secret, ensure_ascii=False)[1:-1], SECRET_MARKER)
    return text


def redact_data(value: Any, secrets: list[str]) -> Any:
    """Redact every string in JSON-like data, including mapping keys."""
    if isinstance(value, dict):
        return {redact_data(key, secrets): redact_data(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_data(item, secrets) for item in value]
    return redact_secrets(value, secrets) if isinstance(value, str) else value
