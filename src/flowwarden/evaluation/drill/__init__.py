"""Recorded attacks, laid over the user's own traffic."""
