"""Every change to the model that serves only to train it faster."""
