"""GOOSE (IEC 61850-8-1), in which protection relays publish their state."""
