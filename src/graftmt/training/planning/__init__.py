"""From a config to a run's settings and batches, before any weights load."""
