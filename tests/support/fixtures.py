"""Tiny models and checkpoints, built once for each test session."""
