"""The `nnscale` command. Commands import what they need when they run, so that --help is quick."""

import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from ..display import note
from .curve import curve
from .queries import density, neighbors, predict
from .simulate import fit, simulate

app = App(
    name="nnscale",
    help="How fast does a nearest-neighbour classifier improve with more data, and how much is enough?",
    version=lambda: version("nnscale-dask"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for _command in (curve, simulate, fit, neighbors, density, predict):
    app.command(_command)
app.register_install_completion_command()


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (CycloptsError, ValueError) as error:
        note("error: " + " ".join(str(error).split()))
        sys.exit(2)
