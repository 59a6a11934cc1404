"""The variables of a table's curve."""

from .base import CELL, Variable, with_interval

TABLE_CURVE = {
    "is_exact": Variable(("n_samples",), "whether every rule's error is the mean over all subsets", False),
    "is_sampled": Variable(("rule",), "whether the rule's subsets are drawn at random", False),
}
NUMBER_CURVE = {
    "absolute_error": Variable(CELL, "mean absolute error, in the target's units"),
    "absolute_error_se": Variable(CELL, "standard error of absolute_error"),
    "error": Variable(CELL, "root mean squared error, in the target's units"),
}
CLASS_CURVE = {
    "balanced_error": Variable(CELL, "mean of the classes' error rates"),
    "balanced_error_se": Variable(CELL, "standard error of balanced_error"),
    "class_error": Variable((*CELL, "class"), "error rate on the rows of the class"),
}
PLAIN_CURVE = {
    "plain_error": Variable(CELL, "error rate or RMSE, where `error` holds the balanced error or the MAE"),
    "plain_error_se": Variable(CELL, "standard error of plain_error"),
}
FULL_SIZE = {
    "full_error": Variable(("rule",), "error rate or RMSE with all the data"),
    "full_error_se": Variable(("rule",), "standard error of full_error"),
    "full_balanced_error": Variable(("rule",), "balanced error with all the data"),
    "full_absolute_error": Variable(("rule",), "mean absolute error with all the data"),
    "full_class_error": Variable(("rule", "class"), "error rate of the class with all the data"),
    "fold_error": Variable(("rule", "fold"), "the score with all the data but one fold of the jackknife"),
    "class_rows": Variable(("class",), "rows of the class"),
    "n_groups": Variable((), "groups, or periods of time, that are tested in turn; otherwise the rows"),
}
BY_RULE = {
    "score_value": Variable(CELL, "the score, in its own units"),
    "score_value_se": Variable(CELL, "standard error of score_value"),
    "is_fitted": Variable(
        ("rule",), "whether the score comes from held-out predictions, and not from ranks", False
    ),
    "n_neighbors": Variable(("rule",), "the k of a fixed vote"),
    "setting": Variable(("rule",), "the setting of a fitted model that did best with all the data", ""),
    "halving_loss": Variable(("rule", "halving"), "a fitted model's loss at halving_samples"),
    "halving_loss_se": Variable(("rule", "halving"), "standard error of halving_loss"),
    "score_skew": Variable(("rule",), "how fast the loss's variance grows with the loss", 0.0),
    "score_grain": Variable(("rule",), "what one more mistake on the rarest class adds to the loss"),
    "sign_of_learning": Variable(
        ("rule",), "standard errors by which a model's predictions go with the truth"
    ),
    "tail_share": Variable(("rule",), "share of the squared error that the worst 1% of the rows carry"),
    "auc": Variable(("rule",), "area under the ROC curve with all the data, for two classes"),
    "auc_se": Variable(("rule",), "standard error of auc"),
}
OF_THE_SCORE = {
    "halving_samples": Variable(("halving",), "training sizes of the fitted models"),
    "neighbor_loss": Variable(
        ("anchor",), "the first vote's exact loss that goes with the score, at anchor_samples"
    ),
    "constant_loss": Variable((), "the loss of the best constant answer"),
    "target_spread": Variable((), "the standard deviation of a target of numbers"),
    "naive_loss": Variable((), "the first rule's loss if the checks' findings are ignored"),
}
FAMILIES = {
    "model_loss": Variable(
        ("model", "halving"), "the family's loss at halving_samples, with its best setting"
    ),
    "model_loss_se": Variable(("model", "halving"), "standard error of model_loss"),
    "model_skew": Variable(("model",), "as score_skew"),
    "model_gain": Variable(("model",), "the first rule's loss minus the family's, on the same rows"),
    "model_gain_se": Variable(("model",), "paired standard error of model_gain"),
    "model_setting": Variable(("model",), "the family's best setting with all the data"),
    "best_k": Variable((), "the k from 1 to 63 with the least loss"),
    "best_k_error": Variable((), "the loss of that k, with an allowance for its choice"),
    "best_k_error_se": Variable((), "standard error of best_k_error"),
    "boosting_error": Variable((), "the loss of boosted trees"),
    "boosting_error_se": Variable((), "standard error of boosting_error"),
}
TABLE_TRAITS = {
    "anchor_samples": Variable(("anchor",), "training sizes that the forecast reads"),
    "anchor_error": Variable(
        ("rule", "anchor"), "the loss at anchor_samples: the score, or one minus it if higher is better"
    ),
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
    "set_model": Variable(("rule",), "the model that the set is judged by"),
    "score": Variable(("rule",), "the score with all the data"),
    "score_se": Variable(("rule",), "standard error of score"),
    "difference": Variable(("rule",), "score minus that of the best set"),
    "difference_se": Variable(("rule",), "standard error of difference, paired by fold"),
    "set_features": Variable(("rule",), "number of features"),
    **with_interval("times_the_rows", "growth at which the forecast meets the best set's score", ("rule",)),
}
ROW_SCORES = {
    "label": Variable(("row",), "the label as given"),
    "suspicion": Variable(("row",), "from 0 to 1; higher where the label is likelier wrong"),
    "suggested": Variable(("row",), "the label that neighbours and a model expect"),
    "value": Variable(("row",), "Shapley value of the row for k-NN"),
}
LOSSES = Variable(
    ("unit", "value"), "a unit's part of the votes' errors and traits, or a fitted model's predictions"
)
