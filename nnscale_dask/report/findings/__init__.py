"""Findings in words, once, for the terminal, the log, the page, the JSON and Prefect."""

from . import checks, columns, picks, queries, reading  # noqa: F401  Each registers its sentences.
