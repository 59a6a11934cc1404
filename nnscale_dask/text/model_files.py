"""The files of an embedding model, from a folder or from the Hugging Face Hub. No code of the model's is run."""

import hashlib
import importlib
import json
import os
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

from ..interface import setting
from ..paths import file_stamp

EXAMPLE = "sentence-transformers/all-MiniLM-L6-v2"
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_GRAPH_FILES = [*_GRAPHS, *(f"{name}_data" for name in _GRAPHS)]
_TOKENIZER, _POOLING, _STEPS = "tokenizer.json", "1_Pooling/config.json", "modules.json"
_LIMITS = {"sentence_bert_config.json": "max_seq_length", "tokenizer_config.json": "model_max_length"}
_SETTINGS = [_TOKENIZER, _POOLING, _STEPS, *_LIMITS]
_MOST_TOKENS = 512  # BERT's limit. Attention over more is slow without a GPU.
# Where one of these publishers' models lacks a graph, as on some mirrors, Transformers.js has it under the same name.
_CONVERTED_BY = {"sentence-transformers": "Xenova"}


def library(name: str) -> ModuleType:
    """ONNX Runtime and the Hub's client report their use to their makers, unless told otherwise before they load."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ValueError('Embedding needs the embed extra. Install it with: pip install ".[embed]"') from None


def _graph_in(folder: Path) -> Path | None:
    return next((folder / name for name in _GRAPHS if (folder / name).is_file()), None)


class ModelFiles(NamedTuple):
    folder: Path
    graph: Path
    graph_from: str | None = None  # Its name on the Hub, if that is not the model's own.

    @classmethod
    def checked(cls, model: str, folder: Path, graph: Path | None, graph_from: str | None = None) -> Self:
        if graph is None or not (folder / _TOKENIZER).is_file():
            raise ValueError(
                f"The model {model} has no {_GRAPHS[0] if graph is None else _TOKENIZER}. Give {setting('embed')} "
                f"one that has, such as {EXAMPLE}, or a folder made by: optimum-cli export onnx --model MODEL FOLDER"
            )
        return cls(folder, graph, graph_from)

    def _read(self, name: str) -> Any:
        path = self.folder / name
        return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}

    @property
    def tokenizer(self) -> Path:
        return self.folder / _TOKENIZER

    @property
    def most_tokens(self) -> int:
        return int(
            min(_MOST_TOKENS, *(self._read(name).get(key) or _MOST_TOKENS for name, key in _LIMITS.items()))
        )

    @property
    def pooling(self) -> str:
        """By sentence-transformers' names, or those of its older flags."""
        given = self._read(_POOLING)
        flags = [key for key, value in given.items() if key.startswith("pooling_mode_") and value]
        modes = [flag.split("_")[2] for flag in flags]
        return str(given.get("pooling_mode") or "+".join(modes) or "mean")

    @property
    def has_later_layers(self) -> bool:
        return any(step["type"].endswith("Dense") for step in self._read(_STEPS))

    def stamp(self) -> str:
        """It changes when any file does."""
        paths = [*self.graph.parent.glob(f"{self.graph.name}*"), *(self.folder / name for name in _SETTINGS)]
        stamps = [(str(path.resolve()), file_stamp(path)) for path in sorted(paths) if path.is_file()]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]


def _from_hub(model: str, *, is_offline: bool) -> ModelFiles:
    def fetched(name: str, files: list[str]) -> Path:
        download = library("huggingface_hub").snapshot_download
        return Path(download(name, allow_patterns=files, local_files_only=is_offline))

    folder = fetched(model, [*_SETTINGS, *_GRAPH_FILES])
    publisher, _, name = model.partition("/")
    if _graph_in(folder) or publisher not in _CONVERTED_BY:
        return ModelFiles.checked(model, folder, _graph_in(folder))
    converted = f"{_CONVERTED_BY[publisher]}/{name}"
    try:
        return ModelFiles.checked(model, folder, _graph_in(fetched(converted, _GRAPH_FILES)), converted)
    except OSError:
        return ModelFiles.checked(model, folder, None)


def find_model(model: str) -> ModelFiles:
    """A model that has been downloaded is used as it is, with no request to the Hub."""
    if (folder := Path(model).expanduser()).is_dir():
        return ModelFiles.checked(model, folder, _graph_in(folder))
    errors = library("huggingface_hub.errors")
    with suppress(OSError, ValueError):
        return _from_hub(model, is_offline=True)
    try:
        return _from_hub(model, is_offline=False)
    except (OSError, errors.HFValidationError):
        raise ValueError(
            f"There is no folder {model}, and no model of that name could be had from the Hugging Face Hub. Check "
            f"the connection and the name, which is like {EXAMPLE}. A private model needs HF_TOKEN."
        ) from None
