"""Flows as the corrected CICFlowMeter measured them for CICIDS2017."""
