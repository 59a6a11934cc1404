"""Compiling, caching and threading kernels, and their vector types."""
