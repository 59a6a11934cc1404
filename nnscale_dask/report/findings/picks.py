"""The findings of picking in words."""

from ...findings.picks import Picked, TrainOnlyRows
from ..numbers import counted, money
from .words import sentence


@sentence.register
def _train_only(finding: TrainOnlyRows) -> str:
    source = f"that were picked, or are marked in {finding.column}," if finding.column else "that were picked"
    text = (
        f"Rows {source} are no random sample, so they train every fitted model and are never tested. They come on top "
        f"of every size that is given here: {counted(finding.count, 'row')}."
    )
    if finding.n_left_out:
        text += f" Classes that no other row has cannot be tested, which leaves out {finding.n_left_out:,} of them."
    return text


def _why_at_random(finding: Picked) -> str:
    if finding.count == finding.n_pool:
        return "That is all of them, so there was nothing to choose."
    if finding.shares is None:
        return "They are drawn at random, since the labelled rows cannot show whether picking helps."
    _, low, high = finding.shares
    return (
        "They are drawn at random, since picking does not surely help here: replayed on the labelled rows, it "
        f"saves from {low:.0%} to {high:.0%} of the loss that random rows leave."
    )


@sentence.register
def _picked(finding: Picked) -> str:
    text = f"{finding.file} lists {finding.count:,} of the {counted(finding.n_pool, 'unlabelled row')} to label next"
    text += "." if finding.price is None else f", for about {money(finding.price)}."
    if finding.is_random:
        text += f" {_why_at_random(finding)}"
    text += " Type their labels into that file or into the table, and ask again in the same way."
    if finding.kept_file:
        text += f" {finding.kept_file} is of an earlier round or has been edited, and is left as it is."
    return text
