"""Zarr stores, their lease, and what jobs keep in them."""
