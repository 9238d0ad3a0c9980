"""Formulas on containers and strings, in plain Python. The compiler inlines these in place of the real ones.

Python may take over in the middle of one, so each must be right for any values. Where the real one would raise, a
formula hands it the call under `raise`, so that the exception is CPython's own.
"""
