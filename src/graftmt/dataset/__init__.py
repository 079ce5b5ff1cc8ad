"""From cleaned pairs to the batches of a run."""
