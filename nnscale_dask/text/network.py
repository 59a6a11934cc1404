"""An embedding model, run on the CPU by ONNX Runtime."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..cores import thread_count
from ..interface import setting
from .model_files import EXAMPLE, ModelFiles, library

Vectors = NDArray[np.float32]
_TOKENS_AT_ONCE = 2048  # More are no quicker, and attention takes memory.
_POOLED = "sentence_embedding"  # An output that sentence-transformers' own export has.
_POOLINGS: dict[str, Callable[[Vectors], Vectors]] = {
    "mean": lambda tokens: tokens.mean(axis=1),
    "max": lambda tokens: tokens.max(axis=1),
    "cls": lambda tokens: tokens[:, 0],
    "lasttoken": lambda tokens: tokens[:, -1],
}
_INPUTS: dict[str, Callable[[NDArray[np.int64]], NDArray[np.int64]]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
}


class Network:
    def __init__(self, model: str, files: ModelFiles) -> None:
        runtime, tokenizers = library("onnxruntime"), library("tokenizers")
        runtime.disable_telemetry_events()  # The user's program may have loaded it first.
        options = runtime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = runtime.InferenceSession(str(files.graph), options, ["CPUExecutionProvider"])
            self._tokenizer = tokenizers.Tokenizer.from_file(str(files.tokenizer)).compile()
        except Exception as error:  # Neither library has a base class for its errors.
            raise ValueError(f"The model {model} cannot be loaded ({error}). Download it again.") from None
        self._truncation = tokenizers.Truncation(files.most_tokens)
        self._inputs = [own.name for own in self._session.get_inputs()]
        outputs = [own.name for own in self._session.get_outputs()]
        self._output, self._pooling = _POOLED if _POOLED in outputs else outputs[0], files.pooling
        can_pool = self._pooling in _POOLINGS and not files.has_later_layers and self._output != "logits"
        if not (set(self._inputs) <= set(_INPUTS) and (self._output == _POOLED or can_pool)):
            raise ValueError(
                f"The graph of {model} does not lead from a text to its embedding. "
                f"Give {setting('embed')} a model such as {EXAMPLE}."
            )

    def _run(self, ids: NDArray[np.int64]) -> Vectors:
        (values,) = self._session.run([self._output], {name: _INPUTS[name](ids) for name in self._inputs})
        values = np.asarray(values, np.float32)
        values = values if values.ndim == 2 else _POOLINGS[self._pooling](values)
        return values / np.linalg.norm(values, axis=1, keepdims=True)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """At length one. Texts of as many tokens run together, so none is padded, and none depends on the others."""
        batch = self._tokenizer.encode_batch(list(texts), padding=None, truncation=self._truncation)
        encoded = [own.ids or [0] for own in batch]  # Some tokenizers give an empty text no token.
        by_length = defaultdict[int, list[int]](list)
        for row, own in enumerate(encoded):
            by_length[len(own)].append(row)
        vectors: dict[int, Vectors] = {}
        for length, rows in by_length.items():
            step = max(1, _TOKENS_AT_ONCE // length)
            for part in (rows[start : start + step] for start in range(0, len(rows), step)):
                ids = np.array([encoded[row] for row in part], np.int64)
                vectors.update(zip(part, self._run(ids), strict=True))
        return np.stack([vectors[row] for row in range(len(texts))])
