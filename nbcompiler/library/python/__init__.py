"""Python's operators, built-ins, numbers and containers."""
