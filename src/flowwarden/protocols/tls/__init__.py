"""TLS: the client hello, and the shape of an MQTT session."""
