"""From a table's measured curve to its answer: the forecast, the floor and the verdict."""
