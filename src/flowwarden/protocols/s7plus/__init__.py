"""S7comm-plus, of the Siemens S7-1200 and S7-1500."""
