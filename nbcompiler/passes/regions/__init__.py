"""Passes that choose what is native, and decompose it into primitives."""
