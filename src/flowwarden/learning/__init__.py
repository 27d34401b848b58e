"""Calibration, tuning, active queries and regrouping."""
