"""Python's values, variables and classes, as the compiler sees them."""
