"""Several sites in one console: what a site sends to its hub, and what it takes from it."""
