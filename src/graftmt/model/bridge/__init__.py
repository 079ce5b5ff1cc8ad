"""Fitting the new cross-attention by regression, before the first training step."""
