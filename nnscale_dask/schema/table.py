"""The variables of a table's curve."""

from .base import CELL, Variable, with_interval

TABLE_CURVE = {
    "is_exact": Variable(("n_samples",), "whether every rule's error is the mean over all subsets", False),
    "is_sampled": Variable(("rule",), "whether the rule's subsets are drawn at random", False),
    "balanced_error": Variable(CELL, "mean of the classes' error rates"),
    "balanced_error_se": Variable(CELL, "standard error of balanced_error"),
    "class_error": Variable((*CELL, "class"), "error rate on the rows of the class"),
}
PLAIN_CURVE = {
    "plain_error": Variable(CELL, "error rate, where `error` was asked to be the balanced one"),
    "plain_error_se": Variable(CELL, "standard error of plain_error"),
}
FULL_SIZE = {
    "full_error": Variable(("rule",), "error rate with all the data"),
    "full_error_se": Variable(("rule",), "standard error of full_error"),
    "full_balanced_error": Variable(("rule",), "balanced error with all the data"),
    "full_class_error": Variable(("rule", "class"), "error rate of the class with all the data"),
    "fold_error": Variable(("rule", "fold"), "the score with all the data but one fold of the jackknife"),
    "class_rows": Variable(("class",), "rows of the class"),
    "n_groups": Variable((), "groups, or periods of time, that are tested in turn; otherwise the rows"),
}
RIVALS = {
    "best_k": Variable((), "the k from 1 to 31 with the least error"),
    "best_k_error": Variable((), "the score of a k chosen so, on rows that did not choose it"),
    "best_k_error_se": Variable((), "standard error of best_k_error"),
    "boosting_error": Variable((), "the score of boosted trees on a bounded sample, on rows held out"),
    "boosting_error_se": Variable((), "standard error of boosting_error"),
    "drift_allowance": Variable((), "the rise of the score that a slight drift may bring"),
    "is_in_doubt": Variable((), "whether a finding says that the error may not be a new case's"),
}
TABLE_TRAITS = {
    "anchor_samples": Variable(("anchor",), "training sizes that the forecast reads"),
    "anchor_error": Variable(("rule", "anchor"), "the score, plain or balanced error, at anchor_samples"),
    "anchor_error_se": Variable(("rule", "anchor"), "standard error of anchor_error"),
    "n_rows": Variable((), "rows used"),
    "effective_rows": Variable((), "rows of equal weight that would make the score as precise"),
    "row_signal": Variable(("signal",), "a mean over rows, from their 32 nearest, that the forecast reads"),
    "n_distinct_rows": Variable((), "rows with distinct features"),
    "n_classes": Variable((), "number of classes"),
    "majority_error": Variable((), "error of always naming the largest class"),
    "intrinsic_dimension": Variable((), "estimate of the intrinsic dimension, from ten distinct neighbours"),
    "twin_share": Variable((), "share of rows whose features another row has too"),
    "twin_error": Variable((), "chance that such a twin has another label"),
    "close_share": Variable(
        (), "share of distinct rows with a twin, or a nearest row far nearer than the next"
    ),
    "nearest_error": Variable((), "leave-one-out 1-NN error on the rows as given"),
    "distinct_error": Variable((), "leave-one-out 1-NN error with duplicates dropped"),
    "best_vote_error": Variable((), "the least such error for k from 1 to 31"),
}
FORECAST_FACTORS = (1, 1.5, 2, 3, 4, 6, 8, 16, 32)
FORECAST = {
    "forecast_samples": Variable(("forecast",), "training sizes of the forecast"),
    **with_interval("forecast_error", "forecast error, with a 90% interval", ("rule", "forecast")),
    "back_test_samples": Variable(
        (), "rows from which the back-test forecasts the whole table; 0 if too few"
    ),
    **with_interval("back_test_error", "forecast of the measured score from back_test_samples", ("rule",)),
    "bayes_error_low": Variable((), "estimate of a lower bound on the Bayes error"),
    "bayes_error_high": Variable((), "estimate of an upper bound on the Bayes error"),
}
COMPARED = {
    "score": Variable(("rule",), "plain or balanced error with all the data"),
    "score_se": Variable(("rule",), "standard error of score"),
    "difference": Variable(("rule",), "score minus that of the best set"),
    "difference_se": Variable(("rule",), "standard error of difference, paired by fold"),
    "set_features": Variable(("rule",), "number of features"),
    **with_interval("times_the_rows", "growth at which the forecast meets the best set's score", ("rule",)),
}
ROW_SCORES = {
    "label": Variable(("row",), "the label as given"),
    "suspicion": Variable(("row",), "from 0 to 1; higher where the label is likelier wrong"),
    "suggested": Variable(("row",), "the label that the row's neighbours vote for"),
    "value": Variable(("row",), "Shapley value of the row for k-NN"),
}
LOSSES = Variable(
    ("unit", "value"), "a unit's part of each rule's errors and their jackknife, then its traits"
)
