"""The sets of a comparison that name a model for their prose, as `review@MODEL` does."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from ..io.formats.names import named_positions
from ..io.formats.source import Source
from ..io.tables.whole import WholeTable, embedded, read_whole
from ..specs.base import validated
from ..specs.curve import AssessSpec
from ..specs.reading import TFIDF, Column, FileOptions


class FeatureSet(NamedTuple):
    columns: list[Column]
    embed: str | None
    text: list[Column]  # The columns that name a model, and so are prose.

    @classmethod
    def parsed(cls, name: str, given: Sequence[Column], source: Source, spec: AssessSpec) -> Self:
        """A column's own name may have an @ too."""
        names = [column.name for column in source.columns]
        columns, text, models = list(given), list[Column](), set()
        for at, column in enumerate(given):
            if isinstance(column, str) and "@" in column and not named_positions(column, names):
                columns[at], _, model = (part.strip() for part in column.rpartition("@"))
                text.append(columns[at])
                models.add(validated(FileOptions, {"embed": model}).embed)
        if len(models) > 1:
            raise ValueError(f"The set {name} names more than one model. Give each model a set of its own.")
        return cls(columns, models.pop() if models else spec.embed, text)

    def spec_from(self, spec: AssessSpec) -> AssessSpec:
        text = list(dict.fromkeys([*spec.text, *self.text]))
        return spec.model_copy(update={"features": self.columns, "embed": self.embed, "text": text})

    def table_from(self, whole: WholeTable) -> WholeTable:
        """`whole` has the columns of all the sets, with its prose as TF-IDF."""
        if self.embed in (None, TFIDF):
            return whole
        return embedded(
            whole, {slot.position for slot in whole.table.columns.find_all(self.columns)}, self.embed
        )


def read_sets(data: object, spec: AssessSpec, source: Source, sets: Collection[FeatureSet]) -> WholeTable:
    """With the columns of all the sets, and its prose as TF-IDF."""
    features = list(dict.fromkeys(column for own in sets for column in own.columns))
    text = [*spec.text, *(column for own in sets for column in own.text)]
    return read_whole(
        data, spec.model_copy(update={"features": features, "text": text, "embed": None}), source
    )
