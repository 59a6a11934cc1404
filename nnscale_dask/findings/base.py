"""What every finding has, and how one is stored."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, ClassVar

_BY_NAME: dict[str, type["Finding"]] = {}


@dataclass(frozen=True)
class Finding:
    kind: ClassVar[str]  # Its name in JSON. Related findings may share one.
    is_routine: ClassVar[bool] = False  # Nothing was left out or changed.
    is_an_assumption: ClassVar[bool] = False  # It changed the answer, and so is shown with it.

    column: str | None = None
    _: KW_ONLY
    in_queries: bool = False

    def __init_subclass__(cls) -> None:
        _BY_NAME[cls.__name__] = cls

    def record(self) -> dict[str, Any]:
        return {"type": type(self).__name__, "kind": self.kind, **asdict(self)}


def restored(record: Mapping[str, Any]) -> Finding:
    fields = {name: value for name, value in record.items() if name not in ("type", "kind")}
    return _BY_NAME[record["type"]](**fields)
