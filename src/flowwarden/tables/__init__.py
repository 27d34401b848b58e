"""Tables as people save them, read into frames and written back."""
