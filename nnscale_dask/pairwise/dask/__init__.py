"""The reductions as Dask graphs."""
