"""What the suite times. Shapes, seeds and distributions differ from those that the kernels were tuned on."""

from dataclasses import dataclass, replace

SIZES = ("small", "usual", "large")
INTERFACES = ("function", "estimator", "Dask", "command", "flow")
PROBLEM = {"mu": 0.8, "prior": 0.35}
STUDY_TARGET = 0.004


@dataclass(frozen=True)
class Case:
    """A job at its usual size. `runs` gives the initials of the sizes timed through each interface."""

    feature: str
    name: str
    job: str
    n_rows: int
    n_features: int
    n_queries: int  # With none, the rows are their own queries.
    runs: dict
    k: int = 1
    n_classes: int = 3
    bandwidth: float = 0.0
    n_picks: int = 0  # Among the queries.
    kind: str = "skewed"
    file: str = "npy"
    start: str = ""  # "fresh" process, "first" call ever, temporary "server", or "help".

    def at(self, size):
        """Large has ten times the rows, and the same queries. Small has a fiftieth of both, down to a floor."""
        if size == "small":
            n_queries = min(self.n_queries, max(50, self.n_queries // 50))
            n_picks = min(self.n_picks, 10)
            return replace(self, n_rows=max(300, self.n_rows // 50), n_queries=n_queries, n_picks=n_picks)
        return replace(self, n_rows=self.n_rows * (10 if size == "large" else 1))

    @property
    def study_sizes(self):
        return [self.n_rows // 16, self.n_rows // 4, self.n_rows]

    @property
    def shape(self):
        if self.job == "study":
            return f"n = {self.n_features}, three sizes up to {self.n_rows:,}"
        parts = [f"{self.n_rows:,} x {self.n_features}"] * (self.start != "help")
        parts += [f"{self.n_queries:,} queries"] * (self.n_queries > 0)
        return ", ".join(parts + [f"k = {self.k}"] * (self.k > 1))


def _feature(feature, job, *cases):
    for name, shape, runs, options in cases:
        sizes = dict(part.split(":") for part in runs.split())
        yield replace(Case(feature, name, job, *shape, sizes), **options)


# A process costs seconds, so only a feature's first case goes through every interface.
_FUNCTION, _ESTIMATOR, _BOTH = "function:sul", "estimator:sul", "function:sul estimator:sul"
_OUTSIDE = " Dask:u command:u flow:u"
_NUMBERS, _CSV = {"kind": "numbers"}, {"file": "csv"}
CASES = [
    *_feature(
        "neighbours",
        "neighbors",
        ("low-d", (240_000, 4, 60_000), _BOTH + " Dask:sul command:sul flow:ul", {"k": 7}),
        ("mid-d", (45_000, 27, 3000), _BOTH + " Dask:ul", {"k": 7}),
        ("integer ties", (90_000, 7, 9000), _BOTH, {"k": 12, "kind": "counts"}),
        ("k = 100", (60_000, 13, 3500), _BOTH, {"k": 100}),
        ("wide", (9000, 540, 1300), _BOTH, {"k": 7, "kind": "float32"}),
        ("leave-one-out", (35_000, 5, 0), _BOTH, {"k": 4}),
    ),
    *_feature(
        "Parzen density",
        "density",
        ("low-d", (33_000, 3, 2600), _BOTH + " Dask:ul command:sul flow:u", {"bandwidth": 0.35}),
        ("wide", (7000, 140, 1500), _BOTH, {"bandwidth": 2.5}),
    ),
    *_feature(
        "k-NN classification",
        "vote",
        ("3 classes", (55_000, 11, 7000), _ESTIMATOR + _OUTSIDE, {"k": 9}),
        ("400 classes", (55_000, 11, 7000), _ESTIMATOR, {"k": 9, "n_classes": 400}),
    ),
    *_feature("k-NN regression", "mean", ("5-NN", (48_000, 8, 6000), _ESTIMATOR + _OUTSIDE, {"k": 5} | _NUMBERS)),
    *_feature(
        "Parzen classification",
        "window_vote",
        ("3 classes", (26_000, 6, 2600), _BOTH + _OUTSIDE, {"bandwidth": 0.6}),
        ("150 classes", (26_000, 6, 2600), _ESTIMATOR, {"bandwidth": 0.6, "n_classes": 150}),
        ("PNN", (16_000, 18, 2600), _ESTIMATOR, {"bandwidth": 0.25, "job": "pnn"}),
    ),
    *_feature("k-NN density", "ball", ("low-d", (110_000, 3, 22_000), _ESTIMATOR + " Dask:u", {"k": 40})),
    *_feature("bandwidth choice", "bandwidth", ("by likelihood", (2800, 4, 400), _ESTIMATOR + _OUTSIDE, {})),
    # The three share one flow, which editing times.
    *_feature("editing", "edit", ("Wilson", (24_000, 6, 900), _ESTIMATOR + " command:u flow:u", {"n_classes": 2})),
    *_feature("condensing", "condense", ("Hart", (4500, 6, 900), _ESTIMATOR + " command:u", {})),
    *_feature("quantizing", "quantize", ("LVQ1", (22_000, 14, 900), _ESTIMATOR + " command:u", {})),
    *_feature(
        "table curve",
        "curve",
        ("narrow", (7500, 5, 0), _FUNCTION + " Dask:u command:sul flow:u", {"file": "csv"}),
        ("wide", (1400, 330, 0), _FUNCTION, {}),
        ("120 classes", (3600, 12, 0), _FUNCTION, {"n_classes": 120}),
        ("integer ties", (5500, 7, 0), _FUNCTION, {"kind": "counts"}),
        ("numbers", (6500, 9, 0), _FUNCTION, _NUMBERS),
    ),
    # The queries of an answer are held out, to check it.
    *_feature(
        "whole answer",
        "answer",
        ("classes", (4200, 12, 4000), _FUNCTION + " command:sul flow:u", _CSV),
        ("numbers", (3800, 9, 4000), _FUNCTION + " command:u", _CSV | _NUMBERS),
        ("prose", (1600, 1, 4000), _FUNCTION + " command:u", _CSV | {"kind": "prose"}),
        ("with picks", (1500, 12, 8000), "command:u flow:u", _CSV | {"n_picks": 300}),
    ),
    *_feature("suspect labels", "suspects", ("3 classes", (9000, 17, 0), _FUNCTION, {})),
    *_feature("picks", "picks", ("3 classes", (1500, 12, 60_000), _FUNCTION + " Dask:u", {"n_picks": 300})),
    *_feature("Monte Carlo study", "study", ("1-NN", (2400, 4, 0), _FUNCTION + _OUTSIDE, {})),
    *_feature(
        "file reading",
        "read",
        ("CSV", (70_000, 13, 0), _FUNCTION, {"file": "csv"}),
        ("decimal-comma CSV", (11_000, 13, 0), _FUNCTION, {"file": "comma.csv"}),
        ("wide CSV", (600, 1700, 0), _FUNCTION, {"file": "csv"}),
        ("Parquet", (130_000, 13, 0), _FUNCTION, {"file": "parquet"}),
        ("Excel", (2600, 9, 0), _FUNCTION, {"file": "xlsx"}),
        ("Feather", (130_000, 13, 0), _FUNCTION, {"file": "feather"}),
        ("Delta Lake", (130_000, 13, 0), _FUNCTION, {"file": "delta"}),
        ("JSON Lines", (30_000, 13, 0), _FUNCTION, {"file": "jsonl"}),
        ("SQLite", (30_000, 13, 0), _FUNCTION, {"file": "sqlite"}),
        ("Stata", (30_000, 13, 0), _FUNCTION, {"file": "dta"}),
        ("SPSS", (30_000, 13, 0), _FUNCTION, {"file": "sav"}),
    ),
    # No command only reads, so these end in a search that costs next to nothing.
    *_feature(
        "file reading",
        "neighbors",
        ("CSV", (70_000, 13, 5), "command:ul", {"file": "csv"}),
        ("decimal-comma CSV", (11_000, 13, 5), "command:u", {"file": "comma.csv"}),
        ("wide CSV", (600, 1700, 5), "command:u", {"file": "csv"}),
        ("Parquet", (130_000, 13, 5), "command:u", {"file": "parquet"}),
        ("Excel", (2600, 9, 5), "command:u", {"file": "xlsx"}),
    ),
    *_feature(
        "cold start",
        "neighbors",
        ("--help", (0, 1, 0), "command:s", {"start": "help"}),
        ("import and search", (45_000, 4, 3000), "function:s estimator:s", {"k": 7, "start": "fresh"}),
        ("import and Parzen", (33_000, 3, 2600), "function:s", {"job": "density", "bandwidth": 0.35, "start": "fresh"}),
        ("first search ever", (45_000, 4, 3000), "function:s", {"k": 7, "start": "first"}),
        ("first curve ever", (45_000, 5, 0), "command:s", {"job": "curve", "file": "csv", "start": "first"}),
        ("temporary server", (45_000, 4, 3000), "flow:s", {"k": 7, "start": "server"}),
    ),
]  # fmt: skip
