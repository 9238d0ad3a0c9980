"""A compilation as plain data that people can read."""

from nbcompiler.explore.session import explore_graphs

__all__ = ["explore_graphs"]
