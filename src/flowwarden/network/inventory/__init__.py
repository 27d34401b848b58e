"""What each device is: who was heard, at which MAC address, and what it says of itself."""
