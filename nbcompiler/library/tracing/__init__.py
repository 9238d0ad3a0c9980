"""How a decomposition is declared and traced."""
