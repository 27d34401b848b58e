"""The API, a module for each page."""
