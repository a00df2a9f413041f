"""The records that flow through every stage."""

lazy from .case import Case, Check, CheckContext, CheckError, CheckResult, Judge, is_conversation
lazy from .enums import DEFAULT_KIND, TIERS, CaseStatus, Change, ControlOutcome, Decision, ErrorKind, FinishReason, Rule
lazy from .prompt import MOCK_MODEL_NOTICE, Prompt, is_mock_model, split_vendor
lazy from .reply import NOT_JSON, Reply
lazy from .trial import Sample, Trial, TrialError
