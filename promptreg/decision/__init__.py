"""The decision rules and their statistical tests. `docs/decision.md` derives their error rates."""
