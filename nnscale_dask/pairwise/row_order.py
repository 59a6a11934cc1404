"""Dask inputs that give their rows in another order each time they are computed, as after a merge."""

import uuid
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from dask.delayed import Delayed

# The disk and peer-to-peer shuffles of frames join their pieces in the order that those arrive.
_RACING_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")
_THEIR_HELPERS = (
    "zpartd",
    "shuffle-transfer",
    "hash-join-transfer",
)  # These keep their names when tasks are fused.
_STORED = ("array-", "from-zarr-")  # The tasks of from_array and from_zarr.
_REMEDY = (
    "come from a Dask computation whose rows change order each time it runs, as after a merge, so they cannot "
    "be matched. Take them all from one frame, or from one that is persisted: frame = frame.persist()."
)


def _is_frame(source: object) -> bool:
    return hasattr(source, "to_dask_array")


def _is_dask(source: object) -> bool:
    return _is_frame(source) or hasattr(source, "to_delayed")


def _names_with(keys: Collection[object], parts: Sequence[str]) -> set[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return {name for name in names if any(part in name for part in parts)}


def _is_stored(key: object) -> bool:
    return str(key[0] if isinstance(key, tuple) else key).removeprefix("original-").startswith(_STORED)


def _first_rows(block: Any) -> bytes:
    rows = np.asarray(block[:256] if isinstance(block, np.ndarray) else block.iloc[:256])
    return repr(rows.tolist()).encode() if rows.dtype == object else rows.tobytes()


def _varies(blocks: Sequence["Delayed"]) -> bool:
    """Whether computing the first block twice gives two answers."""
    import dask

    first, second = (dask.delayed(_first_rows, pure=False)(blocks[0]).compute() for _ in range(2))
    return bool(first != second)


def _blocks(source: Any) -> list["Delayed"]:
    """Unoptimised, since choosing columns early would give each source a shuffle of its own."""
    blocks = source.to_delayed(optimize_graph=False)
    return list(blocks if _is_frame(source) else blocks.ravel())


def _rebuilt(source: Any, blocks: Sequence["Delayed"]) -> Any:
    """Of the same kind as `source`, from its blocks once they are persisted."""
    from dask.task_spec import Task, TaskRef

    name, graph = f"held-{uuid.uuid4().hex}", dict[object, object]()
    places = np.ndindex(len(blocks) if _is_frame(source) else source.numblocks)
    keys = [(name, *place) for place in places]
    for key, block in zip(keys, blocks, strict=True):
        graph |= {**block.dask, key: Task(key, _unchanged, TaskRef(block.key))}
    if _is_frame(source):
        import dask.dataframe

        return dask.dataframe.from_graph(graph, source._meta, (None,) * (len(keys) + 1), keys, "held")
    import dask.array

    return dask.array.Array(graph, name, source.chunks, meta=source._meta)


def _unchanged(block: object) -> object:
    return block


def in_one_order(**sources: Any) -> list[Any]:
    """Sources of the same rows, by name. If their order could change, they are computed once, together, and kept."""
    given = {name: source for name, source in sources.items() if source is not None}
    blocks = {name: _blocks(source) for name, source in given.items() if _is_dask(source)}
    if not blocks:
        return list(sources.values())
    graphs = [set(own[0].dask) for own in blocks.values()]
    races = [_names_with(graph, _RACING_TASKS) for graph in graphs]
    is_shuffled = any(_names_with(graph, _THEIR_HELPERS) for graph in graphs)
    may_vary = len(given) > 1 and not all(_is_stored(key) for key in graphs[0])
    if not is_shuffled and not (may_vary and _varies(next(iter(blocks.values())))):
        return list(sources.values())
    are_one_computation = all(race == races[0] for race in races) and set.intersection(*graphs)
    if len(blocks) < len(given) or not are_one_computation:
        raise ValueError(f"{' and '.join(given)} {_REMEDY}")
    import dask

    # Under new keys, since another call may keep the same source in another order.
    renamed = [dask.delayed(_unchanged, pure=False)(block) for own in blocks.values() for block in own]
    held = iter(dask.persist(*renamed, optimize_graph=False))
    rebuilt = {name: _rebuilt(given[name], [next(held) for _ in own]) for name, own in blocks.items()}
    return [rebuilt.get(name) for name in sources]
