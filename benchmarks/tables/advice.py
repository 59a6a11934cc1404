"""Real tables are cut to an eighth, and the first advice is carried out and scored on the other rows."""

import nnscale_dask as nn

from ..forecasting import corpus
from ..harness import print_header, print_row
from .answers import score_on
from .generated import frame_of

MOST_FEATURES, MOST_ROWS = 300, 16_000


def real_gain(action, answer, frame, n_own):
    """New rows come from the second eighth. The rest are the test."""
    own, tested, lead = frame[:n_own], frame[2 * n_own :], answer["models"][0]
    model, setting = (lead["name"], lead["setting"]) if lead["setting"] else ("best-NN", "k = 1")
    before = score_on(tested, own, answer, model, setting)
    match action["kind"]:
        case "more-rows":
            own = frame[: 2 * n_own]
        case "fewer-features":
            tested = tested[[*action["columns"], "y"]]
        case _:
            model = action.get("model", "best-NN")
            setting = next(one["setting"] for one in answer["models"] if one["name"] == model)
    return before - score_on(tested, own, answer, model, setting)


def main(folds: tuple[int, ...] = (0,), rule: str | None = None):
    """On these folds of the forecast's corpus, of which only fold 0 trained no forecast. `rule` may be 1-NN."""
    print_header("table", "rows", "first advice", "said", "low", "high", "gained")
    held = []
    for name in (name for name in corpus.RECIPES.index if corpus.fold_of(name) in folds):
        frame = frame_of(*corpus.load(name))[:MOST_ROWS]
        if frame.shape[1] > MOST_FEATURES:
            continue
        n_own, columns = len(frame) // 8, list(frame)[:-1]
        answer = nn.assess(
            frame[:n_own], "y", independent=True, keep=columns, score="error", rules=rule
        ).summary()
        for action in answer["actions"][:1]:
            gain = real_gain(action, answer, frame, n_own)
            held.append(action["gain_low"] <= gain <= action["gain_high"])
            said = (100 * action[key] for key in ("gain", "gain_low", "gain_high"))
            print_row(name, n_own, action["kind"], *said, 100 * gain)
    print(f"\nThe gain was within its interval on {sum(held)} of {len(held)} tables.")
