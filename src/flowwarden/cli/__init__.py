"""Argument parsing and display only."""
