"""Passes on array primitives: fusion, and lowering to loops."""
