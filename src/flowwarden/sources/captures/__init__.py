"""From capture files and pipes to frames in time order, and from the engine's rows to tables."""
