"""Each file format and kind of data frame as a `Source`."""
