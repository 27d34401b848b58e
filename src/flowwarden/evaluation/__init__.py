"""Metrics, splits, reports, drills and the papers' experiments."""
