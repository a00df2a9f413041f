"""An endpoint's API key, and the secrets to redact from its responses."""

import os

from .._utils.secrets import find_secrets
from ..errors import ProviderError


class Credentials:
    def __init__(self, variable: str | None, is_required: bool) -> None:
        self._variable, self._is_required = variable, is_required
        self.key = os.environ.get(variable, "").strip() if variable else ""
        self.secrets = find_secrets({**os.environ, "key": self.key})
        # Errors are not scored, so even a key that resembles a word is redacted from them.
        self.error_secrets = [*self.secrets, self.key] if len(self.key) > 3 else self.secrets

    def validate_key(self, address: str, alternative: str = "") -> None:
        """Raise ProviderError if the key cannot be sent. `alternative` continues the advice for a missing key."""
        if self._is_required and not self.key:
            # A value that is not in upper case may be a key of an unknown format.
            name = self._variable if str(self._variable).isupper() else "The variable in `api_key_env`"
            raise ProviderError(f"{name} is not set, and {address} requires it. Set it{alternative}.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ProviderError(f"{self._variable} contains a non-printable or non-ASCII character. Copy it again.")

    @property
    def rejection_advice(self) -> str:
        if not self._variable:
            return "Name the key's variable in `api_key_env`"
        return f"Set {self._variable} to a valid key{'' if self.key else ': it is empty or unset'}"
