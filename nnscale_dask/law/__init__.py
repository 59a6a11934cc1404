"""Fitting the power law to a curve, and extrapolating by it."""
