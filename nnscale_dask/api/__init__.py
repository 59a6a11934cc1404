"""The public functions and their documentation. The work is done elsewhere."""
