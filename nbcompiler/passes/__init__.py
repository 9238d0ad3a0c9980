"""The passes, a file for each. `nbcompiler.pipeline` puts them in order."""
