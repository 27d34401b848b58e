"""Windows and a model to evidence, and evidence to incidents."""
