"""A generic graph as Python for people to read. It runs, among the function's globals, and gives the same answers.

The host program is Python too, but is written to be quick. This has the user's names, and spells what it uses.
"""
