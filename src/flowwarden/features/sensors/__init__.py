"""Readings from tables and from MQTT messages, and their checks."""
