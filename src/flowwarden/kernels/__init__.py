"""How kernels are compiled and cached, and the hashes that they share. `jit.py` is the way in."""
