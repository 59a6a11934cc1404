from . import problems as problems
from . import theory as theory
from .analysis.power_law import fit_power_law as fit_power_law
from .jobs.study import simulate as simulate
from .report.curves import plot_curve as plot_curve
