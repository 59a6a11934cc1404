"""Kernels that find neighbours and sum windows."""
