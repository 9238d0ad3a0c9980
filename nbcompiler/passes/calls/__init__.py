"""Passes that find out what each call calls, and inline it."""
