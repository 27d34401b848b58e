"""Choosing, joining and calibrating the detectors of single rows."""
