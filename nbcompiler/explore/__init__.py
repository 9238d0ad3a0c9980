"""A compilation as plain data that people can read."""
