"""A small MQTT plant in network namespaces, and exercises against it. See docs/lab.md."""
