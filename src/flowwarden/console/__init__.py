"""The analyst's web page and its API."""
