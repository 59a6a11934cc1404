"""Texts as a model's embeddings. They are computed in units, and each unit is kept as soon as it is done."""

import sys
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from .kept import kept_for
from .model_files import ModelFiles, find_model, library
from .network import Network
from .texts import Texts
from .tfidf import Floats

_UNIT_TEXTS = 256  # A few seconds' work for a small model.
_SCREEN_SECONDS, _LOG_SECONDS = 0.5, 5


@lru_cache(1)  # A table that is read in pieces then loads it once.
def _network(model: str, stamp: str) -> Network:
    return Network(model, find_model(model))


def _embedded(model: str, stamp: str, texts: list[str]) -> Floats:
    with kept_for(stamp) as kept:
        vectors = {text: kept.get(text) for text in dict.fromkeys(texts)}
        # Texts of like length make full batches. The longest go first, so the time left is never too hopeful.
        missing = sorted((text for text, vector in vectors.items() if vector is None), key=len, reverse=True)
        progress = library("tqdm").tqdm(
            desc="Embedding",
            unit=" texts",
            total=len(vectors),
            initial=len(vectors) - len(missing),
            disable=len(missing) < _UNIT_TEXTS,
            mininterval=_SCREEN_SECONDS if sys.stderr.isatty() else _LOG_SECONDS,
        )
        with progress:
            for start in range(0, len(missing), _UNIT_TEXTS):
                unit = missing[start : start + _UNIT_TEXTS]
                found = _network(model, stamp).embed(unit)
                kept.add(unit, found)
                vectors.update(zip(unit, found, strict=True))
                progress.update(len(unit))
    return np.array([vectors[text] for text in texts], np.float64)


class Embedding(NamedTuple):
    """It holds no weights, so it is cheap to send to a worker, which finds the model for itself."""

    model: str
    stamp: str
    width: int
    files: ModelFiles

    @classmethod
    def named(cls, model: str) -> Self:
        files = find_model(model)
        stamp = files.stamp()
        return cls(model, stamp, _embedded(model, stamp, [""]).shape[1], files)

    def vectors(self, texts: Texts) -> Floats:
        return _embedded(self.model, self.stamp, texts.cells.tolist()).reshape(-1, self.width)
