"""Sampling and scoring: from a target and a suite to `Trial` records."""
