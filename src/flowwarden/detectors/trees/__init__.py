"""Forests and boosters as arrays, and the kernel that scores them."""
