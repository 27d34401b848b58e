"""The state folder: incidents, labels, model versions and checkpoints."""
