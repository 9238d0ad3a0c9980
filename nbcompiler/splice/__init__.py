"""What stays in Python is the user's own code, in its own frame. Calls of compiled stretches are spliced into it."""
