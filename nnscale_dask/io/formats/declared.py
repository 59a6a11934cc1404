"""What statistical packages declare about a column of numbers: labels for its values, or a unit of time."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ...findings.base import Finding
from ...findings.reading import PartlyLabelled

MICROSECONDS = {"ms": 1e3, "secs": 1e6, "mins": 60e6, "hours": 3600e6, "days": 86_400e6, "weeks": 604_800e6}


def with_labels(
    codes: pa.Array, labels: Mapping[float | str, str], name: str, findings: list[Finding]
) -> pa.Array:
    """Values that all have a label are categories. Otherwise the labels only remark on a scale, as at its ends."""
    encoded = compute.dictionary_encode(codes)
    occurring = [code for code in encoded.dictionary.to_pylist() if code != ""]
    labelled = {str(code): labels[code] for code in occurring if code in labels}
    if labelled and len(labelled) == len(occurring):
        names = pa.array([labels.get(code) for code in encoded.dictionary.to_pylist()], pa.string())
        return compute.dictionary_encode(names.take(encoded.indices))
    if labelled:
        findings.append(PartlyLabelled(name, labels=labelled))
    return codes


def as_time(counts: pa.Array, unit: str, origin: str | None) -> pa.Array:
    """Counts of a unit become points in time or, without an origin, durations."""
    microseconds = np.round(counts.cast(pa.float64()).to_numpy(zero_copy_only=False) * MICROSECONDS[unit])
    is_time = np.abs(microseconds) < 2**62  # Not a gap, nor R's infinite date.
    spans = np.where(is_time, microseconds, 0).astype("timedelta64[us]")
    return pa.array(spans if origin is None else np.datetime64(origin, "us") + spans, mask=~is_time)
