"""Exact search against other libraries, and the planner's costs."""
