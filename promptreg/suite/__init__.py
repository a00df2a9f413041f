"""Suites: case files, policy and importers for other tools."""
