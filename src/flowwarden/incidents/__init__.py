"""What an incident is, and how it reads."""
