"""Whether a query job's target holds classes or numbers."""

from ..findings.queries import PredictedTask
from ..interface import setting
from ..io.tables.encoding import fit_encoding
from ..io.tables.table import Table, quantities_in
from ..io.tables.targets import MOST_CLASSES
from ..specs.reading import Task


def _guess(table: Table) -> Task:
    from ..estimators.task import holds_quantities

    if not table.has_all_classes:
        return "numbers"
    sample, (encoding, _) = table.survey.sample, fit_encoding(table.choice, table.survey)
    return "numbers" if holds_quantities(encoding.apply(sample), quantities_in(sample)) else "classes"


def settle_task(table: Table, task: Task | None) -> Task:
    """A guess joins the table's findings. Its target is then read for that task, and so is the queries'."""
    target, n_values = table.choice.target, len(table.survey.classes)
    assert target is not None
    if task is None and table.target_is_numeric and not table.target_is_declared_category:
        task = _guess(table)
        counted = n_values if table.has_all_classes else None
        table.findings.append(PredictedTask(target.name, task=task, n_values=counted))
    if task != "numbers":
        if not table.has_all_classes:
            raise ValueError(
                f"The labels have over {MOST_CLASSES:,} values, which is too many for classes. Name another "
                f"column with {setting('target')}, or predict a quantity with {setting('task', 'numbers')}."
            )
        return "classes"
    if n_values == 1:
        raise ValueError(
            f"The target {target.name} is {table.classes[0]} in every row, so there is nothing to predict. "
            f"Name another column with {setting('target')}."
        )
    table.chosen = table.chosen._replace(choice=table.choice._replace(target=target._replace(task=task)))
    return task
