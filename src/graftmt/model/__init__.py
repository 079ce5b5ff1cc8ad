"""Assembly, the bridge and checkpoints."""
