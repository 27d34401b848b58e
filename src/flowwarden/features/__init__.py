"""Records to matrices: device windows, sensor windows, table encoding."""
