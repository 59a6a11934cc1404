"""Embeddings of many classes: two public sets of intents, through MiniLM. Neither is kept in this project.

Put these files in one folder. Embedding them needs onnxruntime, tokenizers 1.0 and huggingface-hub.

    train.csv        from banking_data/ of github.com/PolyAI-LDN/task-specific-datasets
    data_full.json   from data/ of github.com/clinc/oos-eval
"""

import json

import numpy as np
import pandas as pd

from ..search.embedding import BATCH, MODEL

NAMES = ("banking77", "clinc150")


def _labelled_texts(name, folder):
    if name == "banking77":
        return pd.read_csv(folder / "train.csv").to_numpy(str).T
    return np.transpose(json.loads((folder / "data_full.json").read_text())["train"])


def _embedded(texts):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    order, vectors = np.argsort(np.strings.str_len(texts)), np.empty((len(texts), 384))
    for rows in np.array_split(order, len(texts) // BATCH):
        ids = np.array([encoded.ids for encoded in tokenizer.encode_batch(texts[rows].tolist())])
        ids = ids[:, ids.any(axis=0)]  # The model's file pads to 128 tokens.
        mask = (ids > 0).astype(np.int64)
        tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        vectors[rows] = np.einsum("bt,btf->bf", mask, tokens)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def load(name, folder):
    """Unit vectors and class numbers, shuffled. The vectors are kept in the folder."""
    texts, intents = _labelled_texts(name, folder)
    path = folder / f"{name}.npy"
    if not path.exists():
        np.save(path, _embedded(texts))
    rows = np.random.default_rng(0).permutation(len(texts))
    return np.load(path)[rows], pd.factorize(intents[rows])[0]
