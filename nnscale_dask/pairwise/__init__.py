"""Neighbours and window sums of queries against a reference set, in memory or in Dask chunks."""
