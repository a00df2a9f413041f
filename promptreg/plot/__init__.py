"""Plots. Each function draws on `ax`, or on a new figure by default, and returns the matplotlib Axes."""

lazy from .planning import power
lazy from .results import flips, grid, history, kinds, labels

__all__ = ["flips", "grid", "history", "kinds", "labels", "power"]
