"""Notebook widgets. They require the `lab` extra."""

from importlib.util import find_spec

from ..errors import InputError

if find_spec("ipywidgets") is None:
    raise InputError("Widgets require ipywidgets. In promptreg's clone, run: pip install '.[lab]'")
