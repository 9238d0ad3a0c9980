"""Native code for the functions that are handed to SciPy's solvers. The solvers themselves stay SciPy's."""
