"""Running without end: the loop of `watch`, its learning and its health."""
