"""Jinja templates in a sandbox with limits on output size and evaluation steps."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes, pass_context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from ..errors import InputError
from .serialization import select_variables, to_json, to_text, try_parse_json

MAX_CHARACTERS = 10_000_000
MAX_STEPS = 1_000_000  # loop iterations per rendering
MAX_NUMBER_BITS = 10_000
_STEPS_PER_CALL = 10
_COUNTER_KEY = "step counter"  # the space prevents a template from referencing it


@dataclass
class _StepCounter:
    steps: int = 0

    def add(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise OverflowError(f"it exceeds {MAX_STEPS:,} loop iterations or {MAX_STEPS // _STEPS_PER_CALL:,} calls")


def _check_size(size: int) -> None:
    if size > MAX_CHARACTERS:
        raise OverflowError(f"it exceeds {MAX_CHARACTERS:,} characters")


def _limit_length(value: Any) -> Any:
    if isinstance(value, str | list | tuple):
        _check_size(len(value))
    return value


def _check_product_size(operator: str, left: Any, right: Any) -> None:
    """Reject an oversized result of `*` or `**` before it is computed."""
    if isinstance(left, int) and isinstance(right, int):
        bits = (left.bit_length() - 1) * right if operator == "**" and left else left.bit_length() + right.bit_length()
        if bits > MAX_NUMBER_BITS:
            raise OverflowError(f"a number exceeds {MAX_NUMBER_BITS:,} bits")
    for sequence, repeat_count in (left, right), (right, left):
        if isinstance(sequence, str | list | tuple) and isinstance(repeat_count, int):
            _check_size(len(to_text(sequence)) * repeat_count)


def _format_value(value: Any) -> str:
    if isinstance(value, Undefined):
        return str(value)
    if callable(value):
        raise UndefinedError(f"'{value.__name__.removeprefix('safe_')}' is undefined")
    return _limit_length(to_text(value))


@pass_context
def _count_iterations(context: Any, items: Any) -> Any:
    if isinstance(items, str) and not isinstance(items := try_parse_json(items or "[]", None), list | dict):
        raise TypeError("a loop requires a list, got text. In a cell, write the list as JSON")
    items = items if isinstance(items, Sized) else list(items)
    context[_COUNTER_KEY].add(len(items))
    return items


class _LimitInserter(NodeTransformer):
    """Wraps loops and `~` in filters, because the sandbox has no hook for them."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        node.iter = nodes.Filter(node.iter, "_count_iterations", [], [], None, None, lineno=node.lineno)
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return nodes.Filter(self.generic_visit(node), "_limit_length", [], [], None, None, lineno=node.lineno)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "+"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator != "+":
            _check_product_size(operator, left, right)
        return _limit_length(super().call_binop(context, operator, left, right))

    def call(self, context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        context[_COUNTER_KEY].add(_STEPS_PER_CALL)
        return _limit_length(super().call(context, function, *args, **kwargs))

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja would resolve `order.items` to the dict method, even if the key exists.
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


# A comment starts with "{# ", so that Markdown's {#anchor} remains text.
_SANDBOX = _Sandbox(
    undefined=StrictUndefined, finalize=_format_value, keep_trailing_newline=True, comment_start_string="{# "
)
_SANDBOX.filters.update(tojson=to_json, _count_iterations=_count_iterations, _limit_length=_limit_length)


class Template:
    def __init__(self, text: str, name: str, first_line: int) -> None:
        self.text, self.name = text, name
        try:
            tree = _SANDBOX.parse(text)
            # Jinja omits its own globals from the undeclared variables, but a column may be named "range".
            shadowed = {node.name for node in tree.find_all(nodes.Name)} & _SANDBOX.globals.keys()
            self.variables = meta.find_undeclared_variables(tree) | shadowed
            self._template = _SANDBOX.from_string(_LimitInserter().visit(tree).set_environment(_SANDBOX))
        except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
            raise InputError(
                f"{name}, line {first_line + getattr(error, 'lineno', 1) - 1}: invalid template "
                f"({getattr(error, 'message', 'nested too deeply')}). "
                "Put literal double braces between {% raw %} and {% endraw %}."
            ) from error

    def render(self, variables: Mapping[str, Any], location: str) -> str:
        """Render the template, or raise InputError that names the case at `location`."""
        context = select_variables(variables, self.variables) | {_COUNTER_KEY: _StepCounter()}
        parts, size = [], 0
        try:
            for part in self._template.generate(context):
                parts.append(part)
                size += len(part)
                _check_size(size)
        except Exception as error:  # a template is user code, and can raise anything
            missing = sorted(self.variables - context.keys()) if isinstance(error, UndefinedError) else []
            raise InputError(
                f"{location}: cannot render {self.name}{''.join(f', {name!r} is undefined' for name in missing)}. "
                f"The case's columns: {', '.join(variables) or 'none'}. Correct the case or the prompt.",
                excerpt="" if missing else f" ({error})",
            ) from error
        return "".join(parts)
