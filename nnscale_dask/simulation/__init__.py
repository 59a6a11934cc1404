"""Monte Carlo estimates of one cell of a study, and when to stop."""
