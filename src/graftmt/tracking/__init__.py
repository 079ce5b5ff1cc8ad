"""Weights & Biases, and what a run does as the trial of a sweep."""
