"""The passes after the front end, in a folder for each phase. `nbcompiler.pipeline` puts them in order."""
