"""nnscale compile"""

import subprocess
import sys

from ..display import note, say

_CHAIN = """
import logging
logging.disable()
from nnscale_dask.warming import run_chain
run_chain({})
"""
_OTHER_CACHES = """
import matplotlib.font_manager
from nnscale_flows.server import prepare_temporary_server
prepare_temporary_server()
"""


def compile_kernels() -> None:
    """Compile every kernel for this processor now, so that no later answer waits for that.

    Run it once after installing or upgrading. It also builds Matplotlib's list of fonts and Prefect's database.
    """
    from nnscale_dask.warming import CHAINS

    note("Compiling kernels for this processor. It takes a minute or so, once.")
    scripts = [*map(_CHAIN.format, range(len(CHAINS))), _OTHER_CACHES]
    steps = [subprocess.Popen([sys.executable, "-P", "-c", script]) for script in scripts]
    if [step for step in steps if step.wait()]:
        raise ValueError(
            "Compiling failed, as shown above. Each kernel is tried again when it is first needed."
        )
    say("Compiled.")
