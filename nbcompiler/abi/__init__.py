"""The boundary of a region: how values cross it, and how Python takes over when a guard fails."""
