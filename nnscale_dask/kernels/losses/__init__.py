"""Kernels that turn lists of neighbours into votes, losses and signals."""
