"""The curve of a vote of neighbours, from their ranks: over all subsets, in time, or on a large table."""
