"""Sequence models and decoding."""
