"""Device windows: what each address did, as client and as server, at four scales of time."""
