"""Findings in words, once, for the terminal, the log, the page, the JSON and Prefect."""

from . import checks, columns, queries, reading  # noqa: F401  Each registers its sentences.
