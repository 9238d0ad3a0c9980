"""Passes that make temporaries smaller or fewer."""
