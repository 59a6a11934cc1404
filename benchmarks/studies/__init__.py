"""The precision of studies, and the coverage of their fits."""
