"""Notebook widgets that draw plain data. They import nothing of the compiler."""
