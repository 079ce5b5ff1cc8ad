"""Files on disk: the hub, finding checkpoints, and writes that a kill cannot leave half made."""
