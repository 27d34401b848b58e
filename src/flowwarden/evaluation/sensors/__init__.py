"""How well tampered readings are found."""
