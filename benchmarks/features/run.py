"""Every feature through every interface beside its fastest peer, at three sizes, with peak memory.

A ratio is the peer's time over ours, on the same cores, once both answers have passed their check.
Peak memory is resident memory. For functions, estimators and Dask it is the rise above the loaded
input, in a fresh fork or cluster. For commands, flows and cold starts it is the whole process tree's.
Linux only. Where AVX-512 exists, set OPENBLAS_CORETYPE=SkylakeX, or FAISS may pick a slow kernel.
"""

import re
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from .cases import CASES, SIZES
from .table import key_of, report, save

RESULTS = Path(__file__).parents[2] / "docs/speed-features.csv"


def plan(only, sizes):
    """Flows come last, so that their server takes no time from the other rows."""
    rows = [
        (case, interface, size)
        for case in CASES
        for size in SIZES
        for interface, initials in case.runs.items()
        if size in sizes
        and size[0] in initials
        and re.search(only, f"{case.feature}/{case.name}/{interface}")
    ]
    return sorted(rows, key=lambda row: row[1] == "flow")


def run(rows, out):
    # Dask's workers import this file, and should not carry the suite's libraries.
    from .race import Track, preload

    with ExitStack() as resources:
        track = Track(resources)
        preload()
        for number, (case, interface, size) in enumerate(rows, 1):
            row = {"feature": case.feature, "case": case.name, "interface": interface, "size": size}
            row["shape"], start = case.at(size).shape, time.perf_counter()
            try:
                row |= track.row(case, interface, size)
            except RuntimeError as error:
                row["error"] = str(error)
            save(out, row)
            outcome = f"FAILED: {row['error']}" if "error" in row else f"{time.perf_counter() - start:.1f} s"
            print(f"[{number}/{len(rows)}] {'/'.join(key_of(row))}: {outcome}", file=sys.stderr, flush=True)


def main(only: str = "", sizes: tuple[str, ...] = SIZES, out: Path = RESULTS, reprint: bool = False):
    """Time the rows, and print their summary.

    Parameters
    ----------
    only
        A regular expression, searched for in FEATURE/CASE/INTERFACE.
    out
        The table. Rows that are run again are replaced in it.
    reprint
        Print the kept results, and run nothing.
    """
    rows = plan(only, sizes)
    if not rows:
        sys.exit(f"No FEATURE/CASE/INTERFACE matches {only!r}.")
    if not reprint:
        run(rows, out)
    return 1 if report(out) else 0
