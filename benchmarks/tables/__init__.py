"""Answers, advice and estimators on tables."""
