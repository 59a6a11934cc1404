"""A table's learning curve: to a table what `simulation` is to a study."""
