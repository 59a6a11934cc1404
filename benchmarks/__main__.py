"""The one command. Each part is imported when it runs, since each has peers of its own."""

from cyclopts import App

PARTS = {
    "features": ("features.run:main", "Every feature through every interface, beside its fastest peer."),
    "search": ("search.neighbors:main", "Exact neighbours, natively or held to AVX2."),
    "curves": ("search.curves:main", "The exact 1-NN curve, beside plain folds."),
    "embed": ("search.embedding:main", "Make real embeddings and images for the search."),
    "costs": ("search.costs:main", "Refit the planner's cost constants."),
    "first-call": ("features.first_call:main", "Compiling, and starting a command."),
    "large": ("scale.large:main", "Commands on tables beyond memory."),
    "grids": ("scale.grids:main", "Studies on many workers."),
    "gains": ("studies.gains:main", "What a study's estimators save."),
    "fits": ("studies.fits:main", "How often the fit's intervals hold the truth."),
    "answers": ("tables.answers:main", "How often a table's answer holds the truth."),
    "advice": ("tables.advice:main", "Whether the first advice gains what it says."),
    "rows": ("tables.rows:main", "Suspect labels and Shapley values, beside cleanlab and pyDVL."),
    "text": ("tables.text:main", "Raw text, beside a tuned TF-IDF and logistic pipeline."),
    "picks": ("tables.picks:main", "Picked rows, beside random ones and margin sampling."),
    "estimators": ("tables.estimators:main", "The estimators, beside scikit-learn and imbalanced-learn."),
    "forecast": ("forecasting.scoring:main", "Rebuild and score the weights of the votes' forecast."),
    "models": ("tables.models:main", "The answer and forecast for the best model, against held-out rows."),
}

if __name__ == "__main__":
    app = App(name="python -m benchmarks", result_action="return_int_as_exit_code_else_zero")
    for name, (function, summary) in PARTS.items():
        app.command(f"benchmarks.{function}", name=name, help=summary)
    app()
