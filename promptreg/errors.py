"""The exception hierarchy. An exception outside it is a bug in promptreg."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Invalid input or configuration. The message names the location and the fix.

    `excerpt` is text from a case or an output. It is appended to `message`, and omitted under redaction.
    """

    def __init__(self, message: str, excerpt: str = "") -> None:
        super().__init__(message + excerpt)
        self.message, self.excerpt = message, excerpt

    def _render_traceback_(self) -> list[str]:
        # IPython displays this instead of a traceback through promptreg's code.
        return [f"{type(self).__name__}: {self}"]


class SuiteError(InputError):
    """A suite, one of its cases or one of its checks is invalid."""


class ProviderError(InputError):
    """An endpoint or executor cannot be used: for example, it rejects the API key, the model or a parameter."""


class StorageError(InputError):
    """A stored file or the cache cannot be read or written."""


class StaleVerdictError(InputError):
    """A verdict does not describe the current files."""


class UnknownKeywordError(InputError, TypeError):
    """A public function received a keyword that it does not accept."""


@contextmanager
def raise_errors_as(error_type: type[InputError]) -> Iterator[None]:
    """Narrow a plain `InputError`, as the shared parsers raise it, to `error_type`."""
    try:
        yield
    except InputError as error:
        if type(error) is not InputError:
            raise
        raise error_type(error.message, error.excerpt) from error.__cause__


@contextmanager
def redact_errors(is_enabled: bool) -> Iterator[None]:
    """Remove the excerpt from any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        if is_enabled:
            error.args, error.excerpt = (error.message,), ""
        raise
