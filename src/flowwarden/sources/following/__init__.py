"""Inputs that are still being written."""
