"""NumPy's reductions, searches, linear algebra and random numbers."""
