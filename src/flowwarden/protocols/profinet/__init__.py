"""PROFINET DCP, which finds devices and gives them their names and addresses."""
