"""Reverse-mode differentiation. `differentiate.py` is the pass itself, and the place to start reading."""
