"""A table's answer in words and pictures."""
