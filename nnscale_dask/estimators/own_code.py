"""A hash of the user's own code that an object can reach: its classes, their helpers and their constants.

It reads what is loaded and not the files, so it serves a notebook too. It ignores comments, and whatever else
in a module the object never names. Installed libraries count by name alone.
"""

import copyreg
import dis
import hashlib
import importlib.util
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType

import numpy as np

from ..problems.description import is_users_module, is_users_own

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_LOOK_UPS = {"getattr", "globals", "vars", "eval", "__dict__"}  # They can reach a name that no code spells.
_GENERATORS = (np.random.Generator, np.random.RandomState)  # Their state differs between processes.
_PROTOCOL = 4  # The last that keeps buffers as bytes.


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _label(value: object) -> str:
    return repr(value).partition(" at 0x")[0]


def _members(namespace: Mapping[str, object]) -> list[tuple[str, object]]:
    """Python adds special attributes as it runs, so of those only methods count."""
    return [
        (name, namespace[name])
        for name in sorted(namespace)
        if not _is_special(name) or isinstance(namespace[name], FunctionType | staticmethod | classmethod)
    ]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of nested functions too."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _is_users_package(name: str) -> bool:
    """Without importing it."""
    if name in sys.modules:
        return is_users_module(name)
    spec = importlib.util.find_spec(name)
    return spec is not None and is_users_module(name, str(spec.origin or spec.submodule_search_locations))


def _imported_within(function: FunctionType, steps: list[dis.Instruction]) -> Iterator[ModuleType]:
    """The user's modules that the function imports when it runs."""
    for place, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = steps[place - 2].argval, steps[place - 1].argval
            if level or _is_users_package(step.argval.partition(".")[0]):
                with suppress(ImportError):  # The function may do without it.
                    yield __import__(step.argval, function.__globals__, None, names, level)


def _named(value: object, names: set[str], parents: tuple[object, ...] = ()) -> object:
    """Of a user's module, only the members that have one of these names. Any other value stays whole."""
    if not (isinstance(value, ModuleType) and is_users_module(value.__name__)) or names & _LOOK_UPS:
        return value
    return [
        (name, _named(member, names, (*parents, value)))
        for name, member in _members(vars(value))
        if name in names and not any(member is parent for parent in parents)
    ]


def _function_parts(function: FunctionType) -> list[object]:
    steps = list(_instructions(function.__code__))
    names = {step.argval for step in steps if step.opcode in dis.hasname}
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    used = [
        value
        for name, value in _members(function.__globals__)
        if name in loaded or {"globals", "eval"} & loaded
    ]
    reached = [_named(value, names) for value in (*used, *_imported_within(function, steps))]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, function.__closure__, reached]


def _pickled_parts(value: object) -> list[object]:
    """An object is what pickle would keep of it. A lock or an open file has only its type."""
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reducer(value) if reducer else value.__reduce_ex__(_PROTOCOL)
    except (TypeError, AttributeError, RuntimeError, pickle.PicklingError):
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in reduced)]


def _is_own(value: object) -> bool:
    if isinstance(value, FunctionType):  # A decorator may have given it another's __module__.
        return is_users_module(value.__globals__.get("__name__") or "")
    if isinstance(value, ModuleType):
        return is_users_module(value.__name__)
    return isinstance(value, type) and is_users_own(value)


def _parts(value: object) -> list[object]:
    """What a value consists of, in an order that every process agrees on."""
    match value:
        case FunctionType() if _is_own(value):
            return _function_parts(value)
        case type() if _is_own(value):
            return [value.__qualname__, value.__bases__, _members(vars(value))]
        case ModuleType() if _is_own(value):
            return [_members(vars(value))]
        case type() | ModuleType():
            return [getattr(value, "__module__", ""), value.__name__]
        case FunctionType():
            return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case CellType():
            with suppress(ValueError):  # It is empty.
                return [value.cell_contents]
            return []
        case MethodType():
            return [value.__func__, value.__self__]
        case property():
            return [value.fget, value.fset]
        case staticmethod() | classmethod():
            return [value.__func__]
        case set() | frozenset():
            return sorted(value, key=_label)
        case np.ndarray() if value.dtype.kind in "OV":  # Their bytes hold addresses or padding.
            return [value.tolist()]
        case list() | tuple() if type(value) in (list, tuple):
            return list(value)
        case dict() | MappingProxyType() if type(value) in (dict, MappingProxyType):
            return list(value.items())
    if isinstance(value, _GENERATORS):
        return []
    # A library's cached or compiled function also holds what it has done so far.
    if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()) and not _is_own(type(value)):
        return [type(value), vars(value)["__wrapped__"]]
    return _pickled_parts(value)


def code_digest(source: object) -> str:
    """The hash, or an empty string if `source` reaches none of the user's code.

    A value's hash is that of its parts' hashes, so it does not matter which equal values are one object.
    """
    root = [source]
    known: dict[int, tuple[bytes, object]] = {}  # Keeping each value keeps its id from being used again.
    path = [(id(root), list(root), hashlib.sha256())]  # Not recursion, which a large package would overflow.
    while True:
        key, parts_left, digest = path[-1]
        if not parts_left:
            path.pop()
            if not path:
                break
            known[key] = digest.digest(), known[key][1]
            path[-1][2].update(digest.digest())
        elif type(value := parts_left.pop()) in _PLAIN:
            digest.update(
                hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).digest()
            )
        elif id(value) in known:
            digest.update(known[id(value)][0])
        else:
            # Until its hash is known, its name stands for it among its own parts.
            known[id(value)] = str(getattr(value, "__qualname__", "")).encode(), value
            path.append((id(value), _parts(value), hashlib.sha256(type(value).__name__.encode())))
    has_own_code = any(_is_own(value) for _, value in known.values())
    return digest.hexdigest()[:16] if has_own_code else ""
