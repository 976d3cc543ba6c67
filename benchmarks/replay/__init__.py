"""Replay real routes through cache policies, and count the reads."""
