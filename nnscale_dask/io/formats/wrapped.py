"""A source that changes some of another's cells or columns, and keeps its rows."""

from .source import Source


class Wrapped(Source):
    def __init__(self, source: Source) -> None:
        self._source = source
        self.columns = source.columns
        self.n_rows = source.n_rows
        self.findings = source.findings
        self.has_header = source.has_header
        self.integer_labels = source.integer_labels
        self.is_lazy = source.is_lazy

    def edges(self, most_rows: int) -> list[int]:
        return self._source.edges(most_rows)

    def can_seek(self, row: int) -> bool:
        return self._source.can_seek(row)

    def decimal_mark(self) -> str | None:
        return self._source.decimal_mark()
