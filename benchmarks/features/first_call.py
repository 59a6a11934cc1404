"""A command's first answer against its later ones, with and without `nnscale compile`; and the cost of starting."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from ..harness import make_points, print_header, print_row
from .ours import NNSCALE
from .processes import own_environment, time_process

BARE = """
import numpy, pyarrow, zarr
from nnscale_dask.kernels.search.distance import all_finite
all_finite(numpy.ones(1))
"""


def commands(folder):
    points = make_points("clustered", 5000, 6)
    pd.DataFrame(points).add_prefix("x").assign(y=points[:, 0] > points[:, 1]).to_csv(
        folder / "t.csv", index=False
    )
    np.save(folder / "small.npy", points[:1000])
    np.save(folder / "wide.npy", make_points("gaussian", 5000, 384, np.float32))
    table = folder / "t.csv", "--target", "y"
    return {
        "neighbors": ("neighbors", folder / "small.npy"),
        "neighbors, wide": ("neighbors", folder / "wide.npy", "-k", 10),
        "density": ("density", *table),
        "predict": ("predict", *table, "-k", 5),
        "curve": ("curve", *table),
        "simulate": ("simulate", "paper", "--quick"),
    }


def main(cold: tuple[str, ...] = ("neighbors, wide", "curve")):
    """`cold` are the commands that are also timed with no cache at all."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        caches = {"NUMBA_CACHE_DIR": str(folder / "kernels"), "MPLCONFIGDIR": str(folder / "fonts")}
        environment = own_environment(folder) | caches

        def seconds(*arguments):
            return time_process([*NNSCALE, *map(str, arguments)], environment)[0]

        runs, uncompiled = commands(folder), {}
        for key in cold:
            uncompiled[key] = seconds(*runs[key])
            shutil.rmtree(folder / "kernels")
        print(f"nnscale compile: {seconds('compile'):.0f} s\n")
        print_header("command", "no cache, s", "first after compile, s", "later, s")
        for key, arguments in runs.items():
            print_row(key, uncompiled.get(key, ""), seconds(*arguments), seconds(*arguments))
        time_process([sys.executable, "-c", BARE], environment)
        bare = min(time_process([sys.executable, "-c", BARE], environment)[0] for _ in range(5))
        ours = min(seconds(*runs["neighbors"]) for _ in range(5))
        print(
            f"\nneighbors on 1,000 rows: {ours:.2f} s, {ours / bare:.2f} times a bare script's {bare:.2f} s"
        )
