"""Passes that eliminate guards, or move them out of loops."""
