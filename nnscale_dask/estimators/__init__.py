"""The lecture's methods as scikit-learn estimators: thin classes over the two reductions."""
