"""From Python's syntax to an untyped graph in SSA form with structured control flow."""
