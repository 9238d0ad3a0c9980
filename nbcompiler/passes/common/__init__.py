"""Passes that clean up a graph at any level."""
