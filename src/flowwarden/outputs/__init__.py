"""One module for each destination of incidents."""
