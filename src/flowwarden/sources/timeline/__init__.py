"""From the records of a log, in time order, to the ticks that a capture would have given."""
