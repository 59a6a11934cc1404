"""What every finding has, and how findings and actions are stored."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, ClassVar, Self

_BY_NAME: dict[str, type["Recorded"]] = {}


@dataclass(frozen=True)
class Recorded:
    kind: ClassVar[str]  # Its name in JSON. Related types may share one.

    def __init_subclass__(cls) -> None:
        _BY_NAME[cls.__name__] = cls

    def record(self) -> dict[str, object]:
        return {"type": type(self).__name__, "kind": self.kind, **asdict(self)}

    @classmethod
    def restored(cls, record: Mapping[str, Any]) -> Self:
        fields = {name: value for name, value in record.items() if name not in ("type", "kind")}
        restored = _BY_NAME[record["type"]](**fields)
        assert isinstance(restored, cls)
        return restored


@dataclass(frozen=True)
class Finding(Recorded):
    is_routine: ClassVar[bool] = False  # Nothing was left out or changed.
    is_an_assumption: ClassVar[bool] = False  # It changed the answer, and so is shown with it.

    column: str | None = None
    _: KW_ONLY
    in_queries: bool = False
