"""A widget for editing a prompt, running it and inspecting the changed cases."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Unpack

import pandas as pd
from ipywidgets import HTML, Checkbox, Dropdown, Text

from .._utils import check_writable, find_changed_files, format_count
from .._utils.formatting import escape_control_characters
from ..core import Change, Prompt
from ..errors import InputError, StaleVerdictError, StorageError, redact_errors
from ..providers.target import TargetLike, resolve_prompt, resolve_target
from ..reports.document import Banner, Paragraph
from ..reports.verdict import build_verdict_report
from ..sampling.estimate import Estimate
from ..sampling.sampler import SamplingOptions, accepts_sampling_options
from ..storage.verdict import redact_verdict
from ..suite.suite import SuiteLike, TrialCounts, load_suite
from ..workflows.explore import Attempt, Exploration
from ..workflows.verdict import Verdict
from ..workflows.verify import verify_verdict
from .case_browser import CaseBrowser, count_errors
from .editor import Draft, Editor
from .panel import LABELLED, Panel, TaskRunner, add_css_class, create_button, create_row, render_blocks

_DEBOUNCE_DELAY_S = 0.3
_REGRESSIONS = [Change.BROKE, Change.WORSE]


@accepts_sampling_options
def explore(
    old: TargetLike,
    suite: SuiteLike,
    k: TrialCounts = None,
    *,
    new: TargetLike | None = None,
    **options: Unpack[SamplingOptions],
) -> Explorer:
    """Create a widget for editing a prompt and seeing which cases each edit changes.

    Parameters
    ----------
    old : Prompt, path or Baseline
        The baseline prompt.
    suite : Suite, path or DataFrame
        Cases tagged ``holdout`` are hidden, and count only in the gate.
    k : int or dict, optional
        Trials per case, overall or by tier.
    new : Prompt or path, optional
        The editor's initial content; by default `old`.
    **options
        The sampling options of `run`.
    """
    base = resolve_target(old)
    exploration = Exploration(base, load_suite(suite).select_trials(k=k), options)
    return Explorer(exploration, resolve_prompt(base), resolve_prompt(base if new is None else new))


class Explorer(Panel):
    """The widget that `explore` returns. An attempt is one version of the edited prompt, with its results."""

    def __init__(self, exploration: Exploration, base: Prompt, initial: Prompt) -> None:
        self._exploration, self._base, self._attempt = exploration, base, Attempt(initial)
        self._history: dict[Draft, Attempt] = {}
        self._saved_files: dict[Path, tuple[Text, bytes]] = {}  # the path field and content of each file written
        self._is_updating, self._estimate_timer = False, threading.Timer(0, self._update_estimate)
        self._runner = runner = TaskRunner(self._refresh_view)
        self._editor = Editor(base, self._handle_edit)
        self._browser = CaseBrowser(exploration.visible_cases, self._attempt, self._start_confirmation)

        scopes = [("all cases", ("all", "")), ("those that broke", ("broken", ""))]
        scopes += [(f"kind: {escape_control_characters(kind)}", ("kind", kind)) for kind in self._browser.kinds]
        self._scope = add_css_class(Dropdown(options=scopes, layout={"width": "190px"}), "scope")
        self._picker = add_css_class(Dropdown(description="Attempt", layout={"width": "330px"}, **LABELLED), "attempts")
        self._warning, self._estimate, self._report = (
            add_css_class(HTML(), n) for n in ("outdated", "cost", "verdict")
        )
        self._prompt_path = add_css_class(
            Text("output/prompt.md", description="Prompt file", **LABELLED), "prompt-path"
        )
        self._verdict_path = Text("output/verdict.json", description="Verdict file", **LABELLED)
        add_css_class(self._verdict_path, "verdict-path")
        self._overwrite = Checkbox(description="Replace existing files", indent=False, layout={"width": "auto"})
        self._run_button = create_button("Run", self._start_screening, button_style="primary")
        self._gate_button = create_button("Run the whole gate", self._start_gate)
        self._export_button = create_button("Export verdict", partial(runner.run_task, self._export_verdict))
        save_button = create_button("Save prompt", partial(runner.run_task, lambda: self._save_prompt(self.prompt)))
        controls = [self._run_button, self._scope, self._gate_button, runner.stop_button, runner.progress_bar]
        files = create_row(self._prompt_path, save_button, self._verdict_path, self._export_button, self._overwrite)
        inputs = [self._editor, self._estimate, create_row(*controls, self._picker), files]
        super().__init__([*inputs, runner.message, self._warning, self._browser, self._report])
        self._scope.observe(lambda _: self._schedule_estimate(), "value")
        self._picker.observe(lambda change: self._restore_attempt(change["new"]), "value")
        self._editor.set_draft(Draft.from_prompt(initial))
        self._refresh_view()

    @property
    def prompt(self) -> Prompt:
        """The prompt in the editor."""
        return self._editor.draft.to_prompt(self._base)

    @property
    def cases(self) -> pd.DataFrame:
        """The selected attempt's diff, as filtered, with the `confirm_*` counts of its confirmation trials."""
        return self._browser.filter_cases()

    @property
    def answers(self) -> pd.DataFrame:
        """A row per arm and distinct output of the selected case."""
        return self._attempt.count_outputs(self._browser.case_list.value)

    @property
    def runs(self) -> list[pd.DataFrame]:
        """The run frames of the baseline and the selected attempt."""
        return self._attempt.build_run_frames()

    @property
    def attempts(self) -> pd.DataFrame:
        """A row per attempt, oldest first."""
        rows = []
        for number, (draft, attempt) in enumerate(list(self._history.items()), 1):
            cases, decision = attempt.build_case_frame(), getattr(attempt.verdict, "decision", None)
            rows.append((number, draft.model, len(cases), _count_regressions(cases), decision, draft.text))
        return pd.DataFrame(rows, columns=["attempt", "model", "cases", "worse", "decision", "text"])

    @property
    def verdict(self) -> Verdict | None:
        """The selected attempt's verdict, once the gate has run. It includes the text of held-out cases."""
        return self._attempt.verdict

    def run(self) -> Explorer:
        """Run the edited prompt, as the Run button does, and wait for the results."""
        self._start_screening()
        return self.wait()

    def wait(self) -> Explorer:
        """Block until the background task and any scheduled usage estimate have completed."""
        self._runner.wait_for_task()
        if self._estimate_timer.is_alive():
            self._estimate_timer.cancel()
            self._estimate_timer.join()
            self._update_estimate()
        return self

    def _get_scope_ids(self) -> list[str]:
        scope, kind = self._scope.value
        if scope != "broken":
            return [case.id for case in self._exploration.visible_cases.values() if scope == "all" or case.kind == kind]
        # The selected attempt has no trials if its prompt could not run.
        attempts = [self._attempt, *reversed(self._history.values())]
        cases = next((attempt for attempt in attempts if attempt.trials), self._attempt).build_case_frame()
        if case_ids := list(cases["case_id"][cases["change"].isin([*_REGRESSIONS, Change.UNKNOWN])]):
            return case_ids
        raise InputError("The selected attempt has no case with a lower pass rate. Run all cases.")

    def _schedule_estimate(self) -> None:
        self._estimate_timer.cancel()
        self._estimate_timer = threading.Timer(_DEBOUNCE_DELAY_S, self._update_estimate)
        self._estimate_timer.daemon = True
        self._estimate_timer.start()

    def _update_estimate(self) -> None:
        draft, exploration, holdout_count = self._editor.draft, self._exploration, self._exploration.holdout_count
        try:
            case_ids, prompt = self._get_scope_ids(), draft.to_prompt(self._base)
            run_usage = gate_usage = _format_estimate(exploration.estimate_screening(prompt, case_ids))
            if len(case_ids) < len(exploration.suite):
                with redact_errors(holdout_count > 0):
                    gate_usage = _format_estimate(
                        exploration.estimate_screening(prompt, [c.id for c in exploration.suite])
                    )
            holdout = f", with {holdout_count:,} held out" if holdout_count else ""
            html = render_blocks(
                Paragraph(f"Run, on {format_count(len(case_ids), 'case')}: {run_usage}"),
                Paragraph(f"The whole gate{holdout}: {gate_usage} Each flagged case adds 4 to 200 requests."),
            )
        except InputError as error:
            html = render_blocks(Banner("ERROR", f"This cannot run yet. {error}"))
        if draft == self._editor.draft:
            self._estimate.value = html

    def _handle_edit(self) -> None:
        self._runner.message.value = ""
        self._update_outdated_warning()
        self._schedule_estimate()

    def _update_outdated_warning(self) -> None:
        is_outdated = bool(self._attempt.trials) and self._history.get(self._editor.draft) is not self._attempt
        warning = Banner("WARN", "The prompt has been edited since this run. The results are for the selected attempt.")
        self._warning.value = render_blocks(warning) if is_outdated else ""
        self._export_button.disabled = self._runner.is_busy or is_outdated or self.verdict is None

    def _start_attempt(
        self, run: Callable[[Attempt, list[str]], None], get_ids: Callable[[], list[str]] = list
    ) -> None:
        """Select or create the attempt for the editor's content, and pass it to `run` in the background."""
        draft = self._editor.draft

        def run_attempt() -> None:
            case_ids, prompt = get_ids(), draft.to_prompt(self._base)
            self._attempt = self._history.setdefault(draft, Attempt(prompt))
            self._attempt.prompt = prompt
            try:
                run(self._attempt, case_ids)
            finally:
                self._schedule_estimate()

        self._runner.start_task(run_attempt)

    def _start_screening(self) -> None:
        run_screening = partial(self._exploration.run_screening, on_progress=self._runner.update_progress)
        self._start_attempt(run_screening, self._get_scope_ids)

    def _start_gate(self) -> None:
        self._start_attempt(lambda attempt, _: self._exploration.run_gate(attempt, self._runner.update_progress))

    def _start_confirmation(self) -> None:
        if case_id := self._browser.case_list.value:
            runner = self._runner
            runner.start_task(partial(self._exploration.confirm_case, self._attempt, case_id, runner.update_progress))

    def _restore_attempt(self, draft: Draft | None) -> None:
        if draft is not None and not self._is_updating:
            self._history.setdefault(self._editor.draft, Attempt(self._base))  # keeps an edit that has not run
            self._attempt = self._history[draft]
            self._editor.set_draft(draft)
            self._refresh_view()

    def _refresh_view(self) -> None:
        selected, history = self._attempt, list(self._history.items())
        self._browser.show_attempt(selected)
        for control in (self._run_button, self._gate_button, self._picker, self._browser.confirm_button):
            control.disabled = self._runner.is_busy
        self._update_outdated_warning()
        self._is_updating = True
        self._picker.options = [(f"{n}: {_format_attempt(a)}", draft) for n, (draft, a) in enumerate(history, 1)]
        self._picker.value = next((draft for draft, attempt in history if attempt is selected), None)
        self._is_updating = False
        record = None if selected.verdict is None else selected.verdict.record
        if record and self._exploration.holdout_count:  # an error message may quote a held-out case
            record = redact_verdict(record)
        self._report.value = render_blocks(*build_verdict_report(record, include_cases=False)) if record else ""

    def _validate_output_path(self, field: Text, new_content: bytes | None = None) -> Path:
        path = Path(field.value.strip())
        check_writable(path, self._exploration.suite.sources)
        is_conflict = path.exists() and not self._is_saved(field, path) and path.read_bytes() != new_content
        if is_conflict and not self._overwrite.value:
            raise StorageError(f'{path} already exists. Specify another file, or select "Replace existing files".')
        return path

    def _is_saved(self, field: Text, path: Path) -> bool:
        """Return whether this widget wrote the current content of `path`, through `field`."""
        return path.is_file() and self._saved_files.get(path.resolve()) == (field, path.read_bytes())

    def _save_prompt(self, prompt: Prompt) -> str:
        path = prompt.save(self._validate_output_path(self._prompt_path, str(prompt).encode()))
        self._saved_files[path.resolve()] = self._prompt_path, path.read_bytes()
        return f"Saved the prompt as {path}."

    def _export_verdict(self) -> str:
        for source in find_changed_files(self._exploration.base.sources | self._exploration.suite.sources):
            if not self._is_saved(self._prompt_path, source):
                raise StaleVerdictError(
                    f"{source.name} has changed since it was loaded. Save the prompt, and explore again."
                )
        path = self._validate_output_path(self._verdict_path)
        status = self._save_prompt(self._attempt.prompt)
        self._exploration.export_verdict(self._attempt, self._prompt_path.value.strip(), path)
        self._saved_files[path.resolve()] = self._verdict_path, path.read_bytes()
        verify_verdict(path)  # raises if CI would reject the file
        return f"{status} Exported the verdict to {path}. Commit both; CI runs: promptreg verify {path}"

    def _render_static(self) -> str:
        note = render_blocks(Paragraph("This is a static rendering of the editing widget. Run the notebook to use it."))
        return f"{note}{self._editor.prompt_diff.value}{self._browser.render_static()}{self._report.value}"


def _count_regressions(cases: pd.DataFrame) -> int:
    return int(cases["change"].isin(_REGRESSIONS).sum())


def _format_attempt(attempt: Attempt) -> str:
    if (cases := attempt.build_case_frame()).empty:
        return "no results"
    errors = f", {format_count(count, 'error')}" if (count := count_errors(cases)) else ""
    decision = "" if attempt.verdict is None else f", {attempt.verdict.decision}"
    return f"{_count_regressions(cases):,} of {len(cases):,} worse{errors}{decision}"


def _format_estimate(estimate: Estimate) -> str:
    if not estimate.calls:
        return "all samples are cached."
    max_requests = estimate.calls_without_n
    fallback = f" ({max_requests:,} if the endpoint does not support n)" if max_requests > estimate.calls else ""
    tokens = f"about {estimate.input_tokens:,} input and {estimate.output_tokens:,} output tokens"
    return f"{format_count(estimate.calls, 'request')}{fallback}, {tokens}. Cost: {estimate.format_cost_range()}."
