"""Masking the passwords and keys that devices repeat in their client ids, topics and paths."""
