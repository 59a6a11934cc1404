"""Is the default answer that of a new case? Generated tables with a known truth, and the floor on real ones.

The truth of a table is the error of scikit-learn's 1-NN, trained on all of it, on many fresh cases. An answer
is good if its 95% interval holds that, or if its verdict is "cannot tell".
"""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import nnscale_dask as nn

from ..harness import print_header, print_row

N_FRESH = 10_000
ALARMS = {"groups", "order", "copies", "leak", "rare-class", "back-test"}


def frame_of(points, labels, **columns):
    return pd.DataFrame(points).add_prefix("x").assign(**columns, y=labels)


def blobs(rng, n_rows, n_features=5, shares=(0.5, 0.5), gap=1.6):
    labels = rng.choice(len(shares), n_rows, p=shares)
    return rng.normal(size=(n_rows, n_features)) + gap * np.eye(n_features)[labels], labels


def people(rng, n_people, most_rows):
    centres, labels = blobs(rng, n_people, 6)
    owners = np.repeat(np.arange(n_people), rng.integers(2, most_rows, n_people))
    return centres[owners] + 0.4 * rng.normal(size=(len(owners), 6)), labels[owners], owners


def subjects(named):
    def make(rng):
        points, labels, owners = people(rng, rng.integers(40, 200), 16)
        columns = {
            "id": {"patient_id": owners},
            "prefix": {"file": [f"P{owner}_{row}.wav" for row, owner in enumerate(owners)]},
            "category": {"source": [f"s{owner}" for owner in owners]},
            "order": {},
        }[named]
        frame = frame_of(points, labels, **columns)
        shuffled = frame if named == "order" else frame.sample(frac=1, random_state=rng)
        return shuffled, frame_of(*people(rng, N_FRESH // 3, 4)[:2])

    return make


def drift(dated):
    def cases(rng, times, turn):
        points = rng.normal(size=(len(times), 3))
        side = points[:, 0] * np.cos(turn * times) + points[:, 1] * np.sin(turn * times)
        return points, side + 0.3 * rng.normal(size=len(times)) > 0

    def make(rng):
        n_rows, turn = rng.integers(800, 3000), rng.uniform(0.5, 3)
        tables = []
        for times in (np.linspace(0, 1, n_rows), np.full(N_FRESH, 1.02)):
            columns = (
                {"seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(300 * times, "D")} if dated else {}
            )
            tables.append(frame_of(*cases(rng, times, turn), **columns))
        return tables

    return make


def wander(rng):
    """A reading a minute from a process that moves slowly."""
    steps, points = rng.normal(size=(2000, 6)), np.empty((2000, 6))
    points[0] = rng.normal(size=6)
    for row in range(1, 2000):
        points[row] = 0.98 * points[row - 1] + np.sqrt(1 - 0.98**2) * steps[row]
    fresh = rng.normal(size=(N_FRESH, 6))
    return tuple(frame_of(own, own[:, 0] * own[:, 1] + own[:, 2] > 0) for own in (points, fresh))


def independent(draw, change=lambda rng, frame: frame):
    def make(rng):
        return change(rng, frame_of(*draw(rng, rng.integers(400, 3000)))), frame_of(*draw(rng, N_FRESH))

    return make


def with_copies(rng, frame):
    copied = frame.sample(frac=rng.uniform(0.05, 1.5), replace=True, random_state=rng)
    return pd.concat([frame, copied]).sample(frac=1, random_state=rng)


def coarse(rng, n_rows):
    points = rng.integers(4, size=(n_rows, 4))
    return points, points[:, 0] + points[:, 1] + rng.normal(size=n_rows) > 3


def with_leak(rng, frame):
    return frame.assign(outcome=np.where((frame.y == 1) ^ (rng.random(len(frame)) < 0.01), "closed", "open"))


def three_classes(rng, n_rows):
    return blobs(rng, n_rows, 4, (0.5, 0.3, 0.2), 2)


def with_a_category(rng, n_rows):
    points, labels = blobs(rng, n_rows)
    return np.column_stack([points, rng.integers(12, size=n_rows)]), labels


TROUBLED = {
    "subjects, by id": subjects("id"),
    "subjects, by a prefix": subjects("prefix"),
    "subjects, by a category": subjects("category"),
    "subjects, by order only": subjects("order"),
    "drift": drift(dated=False),
    "drift, with dates": drift(dated=True),
    "a slow process": wander,
    "copies": independent(blobs, with_copies),
    "a rare class": independent(lambda rng, n_rows: blobs(rng, n_rows, shares=(0.96, 0.04), gap=2)),
    "a leak": independent(blobs, with_leak),
}
CLEAN = {
    "coarse repeats": independent(coarse),
    "useless columns": independent(lambda rng, n_rows: blobs(rng, n_rows, 40, gap=2.5)),
    "clean": independent(three_classes),
    "clean, sorted by class": independent(three_classes, lambda rng, frame: frame.sort_values("y")),
    "clean, sorted by a column": independent(blobs, lambda rng, frame: frame.sort_values("x0")),
    "clean, sorted by two": independent(with_a_category, lambda rng, frame: frame.sort_values(["x5", "x1"])),
}


def trial(make, seed):
    """The answer, and whether its interval holds the truth."""
    frame, fresh = make(np.random.default_rng(seed))
    answer = nn.assess(frame, "y").summary()
    if "seen" in frame:
        start, unit = frame.seen.median(), frame.seen.std()
        frame, fresh = (own.assign(seen=(own.seen - start) / unit) for own in (frame, fresh))
    columns = list(fresh.columns[:-1])
    spread = frame[columns].std() if answer["data_check"]["scale"] == "standard" else 1
    rule = KNeighborsClassifier(1).fit(frame[columns] / spread, frame.y)
    is_wrong = rule.predict(fresh[columns] / spread) != fresh.y
    truth = is_wrong.groupby(fresh.y).mean().mean() if answer["score"] == "balanced" else is_wrong.mean()
    return answer, answer["score_low"] <= truth <= answer["score_high"]


def coverage(seeds, only):
    print_header("tables", "good", "cannot tell", "with an alarm", "alarms")
    for name, make in (TROUBLED | CLEAN).items():
        if only in name:
            trials = [trial(make, seed) for seed in seeds]
            declined = [answer["verdict"] == "cannot tell" for answer, _ in trials]
            good = sum(holds or declines for (_, holds), declines in zip(trials, declined, strict=True))
            alarms = [{finding["kind"] for finding in answer["findings"]} & ALARMS for answer, _ in trials]
            kinds = Counter(kind for own in alarms for kind in own)
            listed = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
            print_row(name, str(good), str(sum(declined)), str(sum(map(bool, alarms))), listed)


def floors(folder):
    print_header("table", "floor's lower end", "default boosting", "standard error", "too high", "alarms")
    n_too_high = 0
    for path in sorted(Path(folder).glob("*.npz")):
        with np.load(path) as table:
            points, labels = table["x"], table["y"]
        answer = nn.assess(path, score="error").summary()
        # Its stratified validation split refuses a class of one row.
        stops_early = "auto" if np.bincount(labels).min() > 10 else False
        model = HistGradientBoostingClassifier(early_stopping=stops_early, random_state=0)
        error = 1 - cross_val_score(model, points, labels, cv=KFold(5, shuffle=True, random_state=0)).mean()
        standard_error = np.sqrt(error * (1 - error) / len(labels))
        is_too_high = answer["bayes_error_low"] > error + standard_error
        n_too_high += is_too_high
        alarms = ", ".join(sorted({finding["kind"] for finding in answer["findings"]} & ALARMS))
        print_row(
            path.stem, answer["bayes_error_low"], error, standard_error, "yes" * int(is_too_high), alarms
        )
    print(f"\nThe floor is too high on {n_too_high} tables.")


def main(n_seeds: int = 100, first_seed: int = 1000, only: str = "", corpus: str | None = None):
    if corpus:
        floors(corpus)
    else:
        coverage(range(first_seed, first_seed + n_seeds), only)
