"""NumPy's arrays: making, viewing, indexing and ufuncs."""
