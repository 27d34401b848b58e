"""MMS (ISO 9506), which carries IEC 61850 between a substation and its masters."""
