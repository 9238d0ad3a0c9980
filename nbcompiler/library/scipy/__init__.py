"""SciPy's functions. Each file is named after a module, and is loaded only once the user has imported that module."""
