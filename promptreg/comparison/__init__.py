"""Descriptive comparison of recorded trials. Nothing here sends a request or makes a decision."""
