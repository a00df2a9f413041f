"""Targets, and the providers that produce their outputs: chat endpoints, mock models and Python functions."""
