"""Tables of each kind that the checks must tell apart. A maker gives a table, and many new cases for it."""

import numpy as np
import pandas as pd

N_FRESH = 10_000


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


def with_near_copies(rng, frame):
    copied = with_copies(rng, frame)
    return copied + np.append(np.full(frame.shape[1] - 1, 0.02), 0) * rng.normal(size=copied.shape)


def noise(rng, n_rows):
    return rng.normal(size=(n_rows, 8)), rng.integers(2, size=n_rows)


def with_flags(rng, frame):
    """Each positive row has one of four causes."""
    causes = np.where(frame.y == 1, rng.integers(4, size=len(frame)), -1)
    return frame.assign(**{f"cause{cause}": (causes == cause).astype(int) for cause in range(4)})


def with_one_hot_leak(rng, frame):
    states = 3 * frame.y.to_numpy() + rng.integers(3, size=len(frame))
    return frame.assign(**{f"state{state}": (states == state).astype(int) for state in range(6)})


def quantities(rng, n_rows):
    points = rng.normal(size=(n_rows, 5))
    return points, 2 * np.sin(points[:, 0]) + points[:, 1] * points[:, 2] + rng.normal(size=n_rows)


def measured_subjects(rng):
    """Each subject has its own place and its own offset."""

    def draw(n_people, most_rows):
        centres, values = quantities(rng, n_people)
        owners = np.repeat(np.arange(n_people), rng.integers(2, most_rows, n_people))
        points = centres[owners] + 0.3 * rng.normal(size=(len(owners), 5))
        return points, values[owners] + 0.3 * rng.normal(size=len(owners)), owners

    points, values, owners = draw(rng.integers(60, 200), 16)
    frame = frame_of(points, values, patient=owners).sample(frac=1, random_state=rng)
    return frame, frame_of(*draw(N_FRESH // 3, 4)[:2])


def with_its_logarithm(rng, frame):
    return frame.assign(later=np.log(frame.y + 20))


def rare(rng, n_rows):
    return blobs(rng, n_rows, shares=(0.96, 0.04), gap=2)


def in_shops(rng, frame):
    return frame.assign(
        shop_id=rng.integers(5, size=len(frame)), student=rng.choice(["yes", "no"], len(frame))
    )


def with_late_rows(rng, frame):
    n_late = len(frame) // 25
    return pd.concat([frame[n_late:].sort_values("x0"), frame[:n_late]])


def in_two_blocks(rng, frame):
    return pd.concat([frame[::2].sort_values("x0"), frame[1::2].sort_values("x0")])


DEPENDENT = {
    "subjects, by id": subjects("id"),
    "subjects, by a prefix": subjects("prefix"),
    "subjects, by a category": subjects("category"),
    "subjects, by order only": subjects("order"),
    "drift": drift(dated=False),
    "drift, with dates": drift(dated=True),
    "a slow process": wander,
    "copies": independent(blobs, with_copies),
    "near-copies": independent(blobs, with_near_copies),
    "near-copies of noise": independent(noise, with_near_copies),
    "a leak": independent(blobs, with_leak),
    "a leak over flags": independent(blobs, with_flags),
    "a one-hot leak": independent(blobs, with_one_hot_leak),
    "numbers, subjects": measured_subjects,
    "numbers, a leak": independent(quantities, with_its_logarithm),
}
CLEAN = {
    "a rare class": independent(rare),
    "coarse repeats": independent(coarse),
    "useless columns": independent(lambda rng, n_rows: blobs(rng, n_rows, 40, gap=2.5)),
    "shops": independent(blobs, in_shops),
    "shuffled": independent(three_classes),
    "sorted by class": independent(three_classes, lambda rng, frame: frame.sort_values("y")),
    "sorted by a column": independent(blobs, lambda rng, frame: frame.sort_values("x0")),
    "sorted by two": independent(with_a_category, lambda rng, frame: frame.sort_values(["x5", "x1"])),
    "sorted, with late rows": independent(blobs, with_late_rows),
    "sorted in two blocks": independent(blobs, in_two_blocks),
    "numbers": independent(quantities),
    "numbers, sorted by the target": independent(quantities, lambda rng, frame: frame.sort_values("y")),
}
