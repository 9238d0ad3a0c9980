"""Writing native IR, which is simplified as it is written."""
