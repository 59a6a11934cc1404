"""A study's result in words and pictures."""
