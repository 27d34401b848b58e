"""SSDP, the discovery protocol of UPnP."""
