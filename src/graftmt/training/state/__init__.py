"""A run's folder and record, and resuming from them."""
