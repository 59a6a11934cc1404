"""The results: a CSV file with a line for each row, and its summary."""

from statistics import geometric_mean

import pandas as pd

from ..harness import print_header, print_row
from .cases import CASES, INTERFACES, SIZES


def key_of(row):
    return row["feature"], row["case"], row["interface"], row["size"]


def load(path):
    rows = pd.read_csv(path).to_dict("records") if path.exists() else ()
    return {key_of(row): {name: value for name, value in row.items() if not pd.isna(value)} for row in rows}


def save(path, row):
    """It replaces an earlier row for the same case, interface and size."""
    frame = pd.DataFrame((load(path) | {key_of(row): row}).values())
    if "seconds" in frame:
        frame["ratio"] = _ratio(frame)
    frame.to_csv(path, index=False, float_format="%.3g")


def _ratio(row):
    return row["peer_seconds"] / row["seconds"]


def _print_means(rows):
    print("\nGeometric mean ratios, without the scaled rows, which would swamp them:\n")
    print_header("interface", "rows", "all", *SIZES)
    groups = {name: [] for name in (*INTERFACES, "cold start")}
    for row in rows:
        if not row["scaled"]:
            groups[row["feature"] if row["feature"] in groups else row["interface"]].append(row)
    for name, group in groups.items():
        parts = [group, *([row for row in group if row["size"] == size] for size in SIZES)]
        if group:
            print_row(
                name, len(group), *(geometric_mean(map(_ratio, part)) if part else "" for part in parts)
            )


def _print_growth(rows):
    print("\nGrowth from the usual size to ten times the rows. Memory under 1 MB counts as 1 MB:\n")
    print_header("feature", "case", "interface", "our time", "peer's time", "our memory", "peer's memory")
    found = {key_of(row): row for row in rows}
    for (*key, size), large in found.items():
        if size == "large" and (usual := found.get((*key, "usual"))):
            times = (large[name] / usual[name] for name in ("seconds", "peer_seconds"))
            peaks = (max(1, large[name]) / max(1, usual[name]) for name in ("megabytes", "peer_megabytes"))
            print_row(*key, *(f"{growth:.1f}" for growth in (*times, *peaks)))


def report(path):
    """Returns the number of failed rows."""
    found, names = load(path), dict.fromkeys((case.feature, case.name) for case in CASES)
    keys = ((*name, interface, size) for name in names for interface in INTERFACES for size in SIZES)
    rows = [found[key] for key in keys if key in found]
    timed = [row for row in rows if "error" not in row]
    _print_means(timed)
    print("\nThe worst ratios:\n")
    print_header("feature", "case", "interface", "size", "ratio", "seconds lost")
    for row in sorted(timed, key=_ratio)[:15]:
        print_row(*key_of(row), _ratio(row), max(0.0, row["seconds"] - row["peer_seconds"]))
    _print_growth(timed)
    for row in rows:
        if "error" in row:
            print(f"\nFAILED {'/'.join(key_of(row))}: {row['error']}")
    return len(rows) - len(timed)
