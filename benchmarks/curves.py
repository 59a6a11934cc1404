"""nn.learning_curve, with its standard errors, against scikit-learn's learning_curve (shuffled 5-fold, 8 sizes)."""

import argparse
import warnings

import numpy as np
from harness import best_time, make_points, print_header, print_row, print_summary, real_tables
from sklearn.model_selection import KFold, learning_curve
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import nnscale_dask as nn


def compare(name, points, labels):
    nn.learning_curve(points, labels, n_samples=len(labels) - 1)  # Load the kernels.
    ours, curve = best_time(lambda: nn.learning_curve(points, labels, n_jobs=1))
    options = {
        "train_sizes": np.geomspace(1 / 32, 1, 8),
        "cv": KFold(5, shuffle=True, random_state=0),
        "shuffle": True,
        "random_state": 0,
    }
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        theirs, (sizes, _, scores) = best_time(
            lambda: learning_curve(KNeighborsClassifier(1), points, labels, **options)
        )
    assert abs(nn.forecast(curve, sizes[-1]).error.item() - (1 - scores[-1].mean())) < 0.01
    print_row(name, f"{len(labels):,} x {points.shape[1]}", theirs, ours, theirs / ours)
    return theirs / ours


def main(tables=None, n_rows=10_000):
    print_header("table", "shape", "scikit-learn, s", "ours, s", "ratio")
    made = [
        ("gaussian", points := make_points("gaussian", n_rows, width), points[:, 0] > points[:, 1])
        for width in (3, 30)
    ]
    print_summary(
        [compare(*table) for table in (*made, *real_tables(tables)) if len(table[2]) >= min(5000, n_rows)]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", help="a folder of real tables, as NAME.csv.gz")
    main(**vars(parser.parse_args()))
