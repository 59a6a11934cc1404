"""A table's columns of prose, as its learners and its checks take them."""

from collections.abc import Iterator

from ..io.tables.encoding import Prose
from ..kernels.runtime.jit import Integers
from ..text.terms import Terms
from ..text.texts import Texts
from ..text.tfidf import Reduction
from .view import View


def prose_of(view: View) -> Iterator[tuple[Prose, Texts]]:
    """Those that are features, with a text for each of the whole table's rows."""
    for prose, texts in zip(view.whole.encoding.prose, view.whole.table.survey.sample.texts, strict=True):
        if view.is_feature[prose.start]:
            yield prose, texts


def terms_of(view: View, rows: Integers) -> list[Terms]:
    """`rows` count among those that are kept. A column that a model embeds has no terms."""
    found = []
    for prose, texts in prose_of(view):
        if isinstance(prose.space, Reduction):
            start = int(view.is_feature[: prose.start].sum())
            found.append(Terms.of(texts, view.kept[rows], slice(start, start + prose.space.width)))
    return found
