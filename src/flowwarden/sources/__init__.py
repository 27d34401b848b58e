"""One module for each kind of network input, all yielding batches."""
