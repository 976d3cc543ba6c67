"""Finds the tool calls in what a model writes, as it streams."""
