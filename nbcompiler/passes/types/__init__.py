"""Type and shape inference, and the rewrites that it needs."""
