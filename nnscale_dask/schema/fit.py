"""The variables of a fitted law, and of what is extrapolated from any curve."""

from .base import CELL, CURVE, Variable, with_interval

_LINE = {
    "slope": Variable(CURVE, "measured power of M, from slope_min_samples to slope_max_samples"),
    "slope_se": Variable(CURVE, "statistical standard error of slope"),
    "slope_coefficient": Variable(CURVE, "b of error = slope_limit + b M^slope, in that range"),
    "slope_limit": Variable(CURVE, "constant of that formula"),
    "slope_min_samples": Variable(CURVE, "smallest size in that range", 0),
    "slope_max_samples": Variable(CURVE, "largest size in that range", 0),
}
# A study of format 1 is whole without them.
OPTIONAL = {
    "coefficient_theory_se",
    "bayes_error_se",
    "estimates_density",
    "n_neighbors",
    "bandwidth",
    *_LINE,
}
FITTED = {
    **_LINE,
    **with_interval("exponent", "exponent of M as it grows without end, fitted freely"),
    **with_interval("coefficient", "coefficient a, fitted at the theoretical exponent if one applies"),
    **with_interval("fitted_limit", "limit of the error, where it was fitted"),
    "follows_law": Variable(CURVE, "whether the curve is shown to follow the law", False),
    "fit_note": Variable(CURVE, "the verdict in words", "not fitted yet"),
    "fit_p_value": Variable(CURVE, "chi-squared goodness of fit"),
    "fit_n_terms": Variable(CURVE, "effective number of fitted parameters", 0),
    "fit_min_samples": Variable(CURVE, "smallest size in the fit", 0),
    "error_fit": Variable(CELL, "fitted error, over the sizes in the fit"),
    "local_slope": Variable(CELL, "log-log slope of the excess around each size"),
    "local_slope_se": Variable(CELL, "standard error of local_slope"),
}
EXTRAPOLATED = with_interval("error", "forecast error", CELL)
FORECAST_SCORE = {
    "score_value": Variable(CELL, "forecast of a table's score, in its own units"),
    "score_low": Variable(CELL, "lower end of the interval of score_value"),
    "score_high": Variable(CELL, "upper end of the interval of score_value"),
}
NEEDED = {
    **with_interval("n_samples", "samples needed for the target error; infinite if out of reach"),
    "verdict": Variable(CURVE, "already reached, likely reachable, probably unreachable, or why not", ""),
}
