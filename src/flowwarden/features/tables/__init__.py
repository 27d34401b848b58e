"""The rows of a data set: their columns, labels and encoding."""
