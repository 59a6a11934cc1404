"""Compiled kernels on NumPy arrays. They are serial and release the GIL; callers add threads."""
