"""Packets to activity and events: containers, link layers, IP, tunnels, TCP, MQTT, flows."""
