"""What a fresh process runs for the suite: read the files, do the job, write the result."""

import json
import sys
from pathlib import Path

import numpy as np

from .cases import Case
from .files import read_inputs


def run(fields, folder, side, threads, output):
    case = Case(**json.loads(fields))
    inputs = read_inputs(case, Path(folder))
    if side in ("function", "estimator"):
        from . import ours

        answer = getattr(ours, side)(case, inputs)
    else:
        from .peers import peers

        answer = peers(case, int(threads))[side](case, inputs, int(threads))
    np.savez(output, **answer)


if __name__ == "__main__":
    interface, *arguments = sys.argv[1:]
    if interface == "flow":
        from prefect import flow

        run = flow(run, persist_result=False)
    run(*arguments)
