"""Every feature through every interface beside its fastest peer, at three sizes, with peak memory.

A ratio is the peer's time over ours, on the same cores, once both answers have passed their check.
Peak memory is resident memory. For functions, estimators and Dask it is the rise above the loaded
input, in a fresh fork or cluster. For commands, flows and cold starts it is the whole process tree's.
Linux only. Where AVX-512 exists, set OPENBLAS_CORETYPE=SkylakeX, or FAISS may pick a slow kernel.
"""

import argparse
import re
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from suite_cases import CASES, SIZES
from suite_table import key_of, report, save

RESULTS = Path(__file__).with_name("results.jsonl")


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
    from suite_race import Track

    with ExitStack() as resources:
        track = Track(resources)
        track.preload()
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


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="searched for in FEATURE/CASE/INTERFACE")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument(
        "--out", type=Path, default=RESULTS, help="rows that are run again are replaced in it"
    )
    parser.add_argument("--reprint", action="store_true", help="print the kept results, and run nothing")
    options = parser.parse_args(arguments)
    if not options.reprint:
        run(
            plan(options.only, options.sizes) or parser.error("No case matches --only at these sizes."),
            options.out,
        )
    return 1 if report(options.out) else 0


if __name__ == "__main__":
    sys.exit(main())
