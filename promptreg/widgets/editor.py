"""Input fields for a prompt's text, model and parameters, beside their diff from the baseline."""

from collections.abc import Callable
from typing import NamedTuple

from ipywidgets import HTML, HBox, Text, Textarea, VBox

from .._utils.parsing import dump_yaml, parse_yaml
from ..core import Prompt
from ..errors import InputError
from ..reports.html import render_prompt_diff
from .panel import LABELLED, add_css_class


class Draft(NamedTuple):
    """The values of the input fields, which may not be a valid prompt."""

    model: str
    parameters: str
    text: str

    @classmethod
    def from_prompt(cls, prompt: Prompt) -> Draft:
        parameters = {key: value for key, value in prompt.settings.items() if key != "model"}
        return cls(prompt.model or "", dump_yaml(parameters).strip() if parameters else "", prompt.text)

    def to_prompt(self, base: Prompt) -> Prompt:
        settings = parse_yaml(self.parameters, "Parameters", coerce=True) or {}
        if not isinstance(settings, dict) or settings.keys() & {"model", "text"}:
            raise InputError("Parameters must be lines such as `temperature: 0.2`, without the keys model and text.")
        prompt = Prompt(self.text, **settings, model=self.model.strip() or None)
        prompt.name = "the edited prompt"
        return base if prompt == base else prompt

    def __str__(self) -> str:
        return "\n".join(filter(None, [f"model: {self.model}", self.parameters, "---", self.text]))


class Editor(HBox):  # type: ignore[misc]
    def __init__(self, base: Prompt, on_edit: Callable[[], None]) -> None:
        def update_diff(_: object) -> None:
            self.prompt_diff.value = render_prompt_diff(str(Draft.from_prompt(base)), str(self.draft))
            on_edit()

        options = {"layout": {"width": "auto"}, **LABELLED}
        self._fields = [
            Text(description="Model", **options),
            Textarea(description="Parameters", placeholder="temperature: 0.2", rows=3, **options),
            Textarea(rows=22, **options),
        ]
        diff_layout = {"width": "50%", "padding": "0 0 0 1em", "max_height": "500px", "overflow": "auto"}
        self.prompt_diff = add_css_class(HTML(layout=diff_layout), "changes")
        super().__init__([VBox(self._fields, layout={"width": "50%"}), self.prompt_diff])
        for name, field in zip(Draft._fields, self._fields, strict=True):
            add_css_class(field, name).observe(update_diff, "value")

    @property
    def draft(self) -> Draft:
        return Draft(*(field.value for field in self._fields))

    def set_draft(self, draft: Draft) -> None:
        for field, value in zip(self._fields, draft, strict=True):
            field.value = value
