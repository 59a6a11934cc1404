"""The commands that repeat a result, from the spec in its store. Nothing that the spec names is imported."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from ..rules import OwnRule, parse_rule

_URL_SECRETS = re.compile(r"(?<=://)[^?#]*@|[?#].*", re.DOTALL)


def _without_secrets(location: str) -> str:
    """A URL may carry a password or a signature."""
    return _URL_SECRETS.sub("", location) if "://" in location else location


def file_name(location: str) -> str:
    return re.split(r"[/\\]", _without_secrets(location).rstrip("/\\"))[-1]


def _pairs(values: dict[str, Any]) -> list[str]:
    # TOML has no null, and an absent key takes its default.
    return [
        f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"
        for key, value in values.items()
        if value is not None
    ]


def _toml(value: Any) -> str:
    """Always one line, so that no value can end the here-document."""
    if isinstance(value, dict):
        return "{ " + ", ".join(_pairs(value)) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _options(spec: dict[str, Any]) -> Iterator[str]:
    """Each with its value, quoted for a shell."""
    for key, value in spec.items():
        name = key.replace("_", "-")
        if isinstance(value, bool):
            if value or key == "header":  # The one option with three states.
                yield shlex.quote(f"--{name}" if value else f"--no-{name}")
        elif value is not None:
            value = list(value.values()) if isinstance(value, dict) else value
            for text in map(str, value if isinstance(value, list) else [value]):
                yield shlex.join([f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text])


def _stem(location: str) -> str:
    return (
        re.sub(r"[^\w.-]+", "_", file_name(location).removesuffix(".zarr")).lstrip("-.") or "result"
    ) + "-again"


def study_commands(spec: dict[str, Any], location: str) -> str:
    stem = _stem(location)
    run = shlex.join(["nnscale", "simulate", f"{stem}.toml", "-o", f"{stem}.zarr"])
    return "\n".join([f"cat > {shlex.quote(f'{stem}.toml')} <<'END'", *_pairs(spec), "END", run])


def curve_command(
    spec: dict[str, Any], location: str, question: dict[str, float | None], *, is_grouped: bool
) -> str:
    if "target" not in spec:
        settings = f"rules={spec['rules']!r}, n_samples={spec['n_samples']!r}, rng={spec['seed']!r}"
        if is_grouped:
            settings += ", groups=groups"
        settings += "".join(f", {key}={spec[key]!r}" for key in ("score", "positive") if spec.get(key))
        return f"import nnscale_dask as nn\n\ncurve = nn.learning_curve(X, y, {settings})"
    if "table" not in spec:
        given = spec | question
        settings = ", ".join(
            f"{key}={value!r}" for key, value in given.items() if value is not None and value != []
        )
        return f"import nnscale_dask as nn\n\nanswer = nn.assess(frame, {settings})"
    changes = {"table": None, **question, "output": f"{_stem(location)}.zarr"}
    command = shlex.join(["nnscale", "curve", _without_secrets(spec["table"])])
    return " \\\n  ".join([command, *_options({"target": None} | spec | changes)])


def compare_command(spec: dict[str, Any], sets: dict[str, list[str]]) -> str:
    """`spec` is that of any one set."""
    changes = {
        "table": None,
        "features": None,
        "rules": None,
        "rule": spec["rules"],
        "set": [f"{name}={','.join(columns)}" for name, columns in sets.items()],
    }
    command = shlex.join(["nnscale", "compare", _without_secrets(spec["table"])])
    return " \\\n  ".join([command, *_options({"target": None} | spec | changes)])


def own_problems(problem: Any) -> list[str]:
    """The names of the user's own classes in a problem and in those it wraps."""
    if not isinstance(problem, dict):
        return []
    return [problem["name"]] * (":" in problem["name"]) + own_problems(problem.get("problem"))


def own_rules(rules: list[str] | dict[str, str]) -> list[str]:
    """The names of those that are the user's own estimators."""
    definitions = rules if isinstance(rules, dict) else {name: name for name in rules}
    return [name for name, text in definitions.items() if isinstance(parse_rule(text), OwnRule)]
