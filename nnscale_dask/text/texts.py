"""A column of prose, with the counts of its terms.

Terms are hashed, so counting learns nothing from the rows. It is done once, and serves every fit.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Selection = NDArray[np.integer | np.bool_] | slice
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces, so each character counts as a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"
_SIGNS = r"!-/:-@\[-`{-~" + "\u00a1-\u00bf\u2000-\u2bff\u3000-\u303f\uff00-\uff20\U0001f000-\U0001faff"
# Unlike \w, it keeps a word's combining marks. A sign, such as ? or an emoji, is a word too.
_WORD = rf"[^\s{_SIGNS}{UNSPACED}]+|\S"
_N_TERMS = 2**22


def _counted(cells: NDArray[np.object_], **terms: object) -> "csr_array":
    from scipy import sparse
    from sklearn.feature_extraction.text import HashingVectorizer

    if not len(cells):
        return sparse.csr_array((0, _N_TERMS), dtype=np.float32)
    counter = HashingVectorizer(n_features=_N_TERMS, alternate_sign=False, norm=None, dtype=np.float32)
    return sparse.csr_array(counter.set_params(**terms).transform(cells))


class Texts:
    def __init__(self, cells: NDArray[np.object_]) -> None:
        self.cells = cells  # Empty in a gap.

    @classmethod
    def joined(cls, parts: Sequence["Texts"]) -> "Texts":
        return cls(np.concatenate([part.cells for part in parts]))

    @property
    def is_gap(self) -> NDArray[np.bool_]:
        return np.asarray(self.cells == "")

    @cached_property
    def words(self) -> "csr_array":
        """The counts of words, and of pairs of them."""
        return _counted(self.cells, token_pattern=_WORD, ngram_range=(1, 2))

    @cached_property
    def fragments(self) -> "csr_array":
        """The counts of runs of letters within words, which other forms and spellings of a word share."""
        return _counted(self.cells, analyzer="char_wb", ngram_range=(3, 4))

    def take(self, rows: Selection) -> "Texts":
        """The counts come along, if they have been made."""
        if isinstance(rows, slice) and rows == slice(None):
            return self
        taken = Texts(self.cells[rows])
        if "words" in vars(self):
            taken.words = self.words[rows]
        return taken
