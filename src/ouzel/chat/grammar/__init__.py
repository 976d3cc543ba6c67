"""Guided decoding: JSON and tool calls are enforced by masking the tokens that break them."""
