"""The file formats that users keep: verdicts, baselines, sign-offs and calibrations."""

lazy from .baseline import BaselineRecord
lazy from .verdict import CaseResult, Reason, Subject, Usage, VerdictRecord
