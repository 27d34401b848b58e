"""Messages that come like a clock's ticks, and those that break the beat."""
