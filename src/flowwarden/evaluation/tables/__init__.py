"""How well a model of rows does, and its report."""
