"""Scoring, comparing and exporting checkpoints."""
