"""Learning each sensor's limits, and the relations between sensors."""
