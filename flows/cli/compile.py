"""nnscale compile"""

import gc
import os
import subprocess
import sys
import tempfile

from ..display import note, say

_KERNELS = """
import gc, logging
gc.set_threshold(*{thresholds})
logging.disable()
from nnscale_dask.warming import run_unclaimed_steps
run_unclaimed_steps()
"""
_OTHER_CACHES = """
import matplotlib.font_manager
from nnscale_flows.server import prepare_temporary_server
prepare_temporary_server()
"""


def compile_kernels() -> None:
    """Compile every kernel for this processor now, so that no later answer waits for that.

    Run it once after installing or upgrading. It uses every core, up to NUMBA_NUM_THREADS.
    It also builds Matplotlib's list of fonts and Prefect's database.
    """
    from nnscale_dask.cores import thread_count
    from nnscale_dask.kernels.runtime.teamwork import FOLDER_VARIABLE
    from nnscale_dask.warming import STEPS

    note("Compiling kernels for this processor. It takes a minute or so, once.")
    compiler = _KERNELS.format(thresholds=gc.get_threshold())  # The command's own, which suit Numba too.
    scripts = [compiler] * min(thread_count(), len(STEPS)) + [_OTHER_CACHES]
    with tempfile.TemporaryDirectory(prefix="nnscale-compile-", ignore_cleanup_errors=True) as folder:
        environment = os.environ | {FOLDER_VARIABLE: folder, "NUMBA_NUM_THREADS": "1"}
        processes = [
            subprocess.Popen([sys.executable, "-P", "-c", script], env=environment) for script in scripts
        ]
        exit_codes = [process.wait() for process in processes]
    if any(exit_codes):
        raise ValueError(
            "Compiling failed, as shown above. Each kernel is tried again when it is first needed."
        )
    say("Compiled.")
