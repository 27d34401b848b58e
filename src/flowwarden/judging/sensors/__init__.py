"""Sensor readings and a model to incidents."""
