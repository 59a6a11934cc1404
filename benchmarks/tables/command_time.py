"""The CPU time of `nnscale curve`, beside a scikit-learn script that draws three learning curves."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from ..forecasting import corpus
from ..harness import print_header, print_row

TABLES = ("phoneme", "bikeshare", "grid_stability", "adult")
SCRIPT = """
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import learning_curve
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X = pd.read_csv("table.csv")
y = X.pop("y")
for model in (
    make_pipeline(StandardScaler(), KNeighborsClassifier()),
    make_pipeline(StandardScaler(), LogisticRegression()),
    HistGradientBoostingClassifier(),
):
    sizes, _, scores = learning_curve(model, X, y, cv=5)
    plt.plot(sizes, 1 - scores.mean(axis=1))
plt.savefig("curves.png")
"""


def _cpu_seconds(arguments, folder):
    before = os.times()
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def race(tables=TABLES):
    """Each is a whole process, on a CSV file. The first table is run twice, so that no compiling is counted."""
    print_header("table", "rows", "nnscale curve, s", "script, s", "ratio")
    command, ratios = [Path(sys.executable).with_name("nnscale"), "curve", "table.csv", "--target", "y"], []
    for number, table in enumerate([tables[0], *tables]):
        points, labels = corpus.load(table)
        with tempfile.TemporaryDirectory() as folder:
            frame = pd.DataFrame(points).add_prefix("x").assign(y=[f"class {own}" for own in labels])
            frame.to_csv(Path(folder, "table.csv"), index=False)
            ours = _cpu_seconds(command, folder)
            if number:
                theirs = _cpu_seconds([sys.executable, "-c", SCRIPT], folder)
                ratios.append(ours / theirs)
                print_row(table, len(labels), ours, theirs, ratios[-1])
    print(f"\nGeometric mean {np.exp(np.mean(np.log(ratios))):.2f}, highest {max(ratios):.2f}.\n")
