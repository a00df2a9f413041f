"""Find the cases that a change to a prompt, a model or the code around them made worse."""

import time as _time

lazy from . import checks, plot
lazy from .core import Decision, Prompt, Reply, Rule
lazy from .errors import InputError, ProviderError, StaleVerdictError, StorageError, SuiteError
lazy from .planning.plan import plan
lazy from .planning.power import power
lazy from .suite.suite import Suite
lazy from .widgets.explorer import explore as explore
lazy from .widgets.k_chooser import choose_k as choose_k
lazy from .widgets.labeller import label as label
lazy from .workflows.approval import accept, promote
lazy from .workflows.attribute import attribute
lazy from .workflows.baseline import Baseline, history
lazy from .workflows.calibrate import calibrate
lazy from .workflows.decide import decide
lazy from .workflows.diff import diff
lazy from .workflows.gate import drift, gate
lazy from .workflows.migration_note import migration_note
lazy from .workflows.run import run
lazy from .workflows.summarize import summarize
lazy from .workflows.verdict import Verdict

__version__ = "0.1.0"
_IMPORT_TIME = _time.time()  # a module file with a later mtime may have been edited after it was loaded

# The widgets are omitted because they require the `lab` extra.
__all__ = [
    "Baseline", "Decision", "InputError", "Prompt", "ProviderError", "Reply", "Rule", "StaleVerdictError",
    "StorageError", "Suite", "SuiteError", "Verdict", "accept", "attribute", "calibrate", "checks", "decide", "diff",
    "drift", "gate", "history", "migration_note", "plan", "plot", "power", "promote", "run", "summarize",
]  # fmt: skip
