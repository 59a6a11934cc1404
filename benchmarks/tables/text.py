"""Raw text, beside a tuned TF-IDF and logistic pipeline.

    python -m benchmarks text FOLDER    # of NAME.csv, each with the columns text and label

Both sides train on the same rows, choose their settings on the same further rows, and are scored on a third part.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from nnscale_dask.curves.learners import families_for
from nnscale_dask.curves.learners.base import Lesson
from nnscale_dask.diagnostics.large_input import assess_any
from nnscale_dask.specs.curve import AssessSpec

from ..harness import print_header, print_row

N_TRAINED, N_CHOOSING, N_TESTED = 2000, 1000, 3000
TERMS = {
    "words": {},
    "pairs": {"ngram_range": (1, 2)},
    "letters": {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2},
}


def ours(assessment, trained, held_out):
    """Each built-in model's mistakes under each setting."""
    table, features = assessment.reading
    lesson = Lesson(features, trained, held_out, table.target.take(trained), assessment.score, 0)
    for learner in families_for(table.target).values():
        for setting, output in zip(learner.settings, learner.predict(lesson), strict=True):
            yield f"{learner.name}, {setting}", output.values.argmax(axis=1) != table.target.values[held_out]


def peer(texts, labels, trained, held_out):
    weights = {
        name: TfidfVectorizer(sublinear_tf=True, dtype=np.float32, **terms)
        .fit(texts[trained])
        .transform(texts)
        for name, terms in TERMS.items()
    }
    weights["pairs and letters"] = sparse.hstack([weights["pairs"], weights["letters"]], format="csr")
    for name, points in weights.items():
        model = LogisticRegression(max_iter=300, warm_start=True)
        for strength in (1, 10, 100):
            model.set_params(C=strength).fit(points[trained], labels[trained])
            yield f"{name}, C = {strength}", model.predict(points[held_out]) != labels[held_out]


def chosen(candidates):
    """Its name, its mistakes on the tested rows, and the CPU time of all the candidates."""
    start = time.process_time()
    name, is_wrong = min(candidates, key=lambda own: own[1][:N_CHOOSING].mean())
    return name, is_wrong[N_CHOOSING:].astype(float), time.process_time() - start


def main(folder: Path):
    print_header("Set", "Ours", "Error, %", "CPU s", "Peer", "Error, %", "CPU s", "Difference", "Its s.e.")
    for path in sorted(folder.glob("*.csv")):
        frame = pd.read_csv(path).dropna().sample(N_TRAINED + N_CHOOSING + N_TESTED, random_state=0)
        assessment = assess_any(frame, AssessSpec(target="label", task="classes", independent=True))
        frame = frame.iloc[assessment.source_rows]
        trained, held_out = np.split(np.arange(len(frame)), [N_TRAINED])
        results = (
            chosen(ours(assessment, trained, held_out)),
            chosen(peer(frame.text.to_numpy(), frame.label.to_numpy(), trained, held_out)),
        )
        cells = [
            cell for name, is_wrong, seconds in results for cell in (name, 100 * is_wrong.mean(), seconds)
        ]
        differences = 100 * (results[0][1] - results[1][1])
        print_row(path.stem, *cells, differences.mean(), differences.std() / np.sqrt(len(differences)))
