"""Device windows and a model to findings, and findings to incidents."""
