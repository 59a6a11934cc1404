"""Which unlabelled rows to label next, and what that choice is worth."""
