"""Files to clean text pairs."""
