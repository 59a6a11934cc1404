"""Prose: how a column of it is told from names, ids and categories, and how it is read."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ...text.texts import UNSPACED, Texts
from ..formats.numbers import NO_CATEGORY, filled_cells, sample_cells
from ..formats.source import is_text
from .categories import MOST_CATEGORIES

_LETTERS = re.compile(r"[^\W\d_]{2}|\b[aI]\b")
_UNSPACED_WORD = re.compile(f"[{UNSPACED}]{{2}}")  # A Chinese word has about two characters.
_OF_A_NAME = re.compile(r"(?i:(^|[\W_])(\w*name|address|street|authors?)s?($|[\W_]))|[a-z](Name|Address)$")
_PHRASE_WORDS, _SENTENCE_WORDS = 3, 6  # On average. Few names or addresses are as long as the second.
_IN_LOWER_CASE = 0.4  # Of a phrase's words. In names, only words such as "van" are.
_MOST_ANSWERS = 30  # A question may offer so many sentences to choose from.
_GAP_SPELLINGS = sorted({spell(text) for text in NO_CATEGORY for spell in (str, str.upper)} | {"NaN"})


def _words(cells: Sequence[str]) -> list[str]:
    """Numbers and initials are none."""
    text = _UNSPACED_WORD.sub(r" \g<0> ", " ".join(cells))
    return [word for word in text.split() if _LETTERS.search(word) or _UNSPACED_WORD.fullmatch(word)]


def is_prose(name: str, column: pa.ChunkedArray, *, is_wanted: bool) -> bool:
    """Whether it has many different sentences, or many different phrases that are not written as names are.

    If the user insists on a column of distinct names or titles, only their words can tell anything.
    """
    if not is_text(column.type) or not (cells := sample_cells(column)):
        return False
    words = _words(cells)
    if len(words) <= len(cells):
        return False
    filled = filled_cells(column)
    n_distinct = compute.count_distinct(filled).as_py()
    if is_wanted and n_distinct > max(_MOST_ANSWERS, len(filled) / 2):
        return True
    if len(words) < _PHRASE_WORDS * len(cells):
        return False
    if len(words) >= _SENTENCE_WORDS * len(cells):
        return n_distinct > min(_MOST_ANSWERS, len(filled) / 2)
    in_lower_case = sum(word == word.lower() for word in words) >= _IN_LOWER_CASE * len(words)
    return (
        in_lower_case and not _OF_A_NAME.search(name) and n_distinct > min(MOST_CATEGORIES, len(filled) / 2)
    )


def read_texts(column: pa.ChunkedArray, *, is_spelt: bool) -> Texts:
    cells = compute.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    if is_spelt:
        cells = compute.if_else(compute.is_in(cells, pa.array(_GAP_SPELLINGS, cells.type)), "", cells)
    return Texts(np.array(cells.to_pylist(), object))
