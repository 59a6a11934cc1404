"""The folds of the jackknife."""

N_FOLDS = 20  # A row or group is in the fold of its number, modulo this.
