"""The Cisco Discovery Protocol."""
