from . import problems as problems
from . import theory as theory
from .analysis.power_law import fit_power_law as fit_power_law
from .jobs.study import simulate as simulate
from .pairwise.neighbors import kneighbors as kneighbors
from .pairwise.parzen import parzen_log_density as parzen_log_density
from .report.curves import plot_curve as plot_curve
