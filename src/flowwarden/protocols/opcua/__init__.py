"""OPC UA in its binary encoding."""
