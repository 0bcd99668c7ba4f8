"""Kinds of experiment: which members to train, and what to fit and draw."""
