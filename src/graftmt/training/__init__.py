"""The run: batching, loss, the Trainer, tracking and sweeps."""
