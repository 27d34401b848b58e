"""Flow logs and MQTT logs, read into frames of one shape whatever their format."""
