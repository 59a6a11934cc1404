"""The `nnscale` command. Commands import what they need when they run, so that --help is quick."""

import _thread
import atexit
import ctypes
import gc
import logging
import os
import sys
import threading
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from nnscale_dask.interface import speaking_to

from ..display import note
from ..signals import stop_as_on_ctrl_c
from .compare import compare
from .compile import compile_kernels
from .curve import curve
from .fit import fit
from .queries import density, neighbors, predict
from .report import report
from .simulate import simulate
from .status import status

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.

app = App(
    name="nnscale",
    help="How fast does a nearest-neighbour classifier improve with more data, and how much is enough?",
    version=lambda: version("nnscale-dask"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for _command in (curve, compare, simulate, report, status, fit, neighbors, density, predict):
    app.command(_command)
app.command(compile_kernels, name="compile")
app.register_install_completion_command()


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """While Numba compiles, Ctrl-C may land in a callback from LLVM, where Python would drop it."""
    if issubclass(lost.exc_type, KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)


def _keep_freed_memory() -> None:
    """By default glibc maps and unmaps every large temporary array, which costs a tenth of a search."""
    if mallopt := sys.platform == "linux" and getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_TRIM_THRESHOLD, 2**27)
        mallopt(_MMAP_THRESHOLD, 2**25)


def _own_the_process() -> None:
    sys.unraisablehook = _interrupt_again
    _keep_freed_memory()
    stop_as_on_ctrl_c()
    # The libraries create a million lasting objects, which the collector would scan often.
    gc.set_threshold(200_000)
    library = logging.getLogger("nnscale_dask")
    library.addHandler(logging.StreamHandler())
    library.setLevel(logging.INFO if sys.stderr.isatty() else logging.WARNING)
    library.propagate = False


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _own_the_process()
    try:
        with speaking_to("command"):
            app(arguments, exit_on_error=False, print_error=False)
    except (CycloptsError, ValueError) as error:
        note("error: " + " ".join(str(error).split()))
        sys.exit(2)
    except KeyboardInterrupt:
        note("Stopped. Finished work is saved: repeat the command to resume.")
        if arguments is None:
            # Python would first wait for each thread's kernel or compilation to end.
            atexit._run_exitfuncs()
            os._exit(130)
        sys.exit(130)
