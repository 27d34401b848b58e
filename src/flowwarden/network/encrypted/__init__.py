"""Judging MQTT sessions under TLS by their shape."""
