"""Real embeddings for the search benchmark: MiniLM on the sentences of the installed packages' docstrings.

It needs onnxruntime, tokenizers 1.0 and huggingface-hub, and downloads the model.
"""

import re
import sysconfig
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 64


def sentences(count):
    found = {}
    for path in sorted(Path(sysconfig.get_path("purelib")).glob("[psn]*/**/*.py")):
        found |= dict.fromkeys(
            re.findall(r"^ +([A-Z][a-z]+(?: [\w,'-]+){5,13})", path.read_text(errors="ignore"), re.M)
        )
        if len(found) >= count:
            break
    return sorted(list(found)[:count], key=len)


def main(out: Path, count: int = 24_000):
    """Write them as a .npy file."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    texts, means = sentences(count), []
    for start in range(0, len(texts), BATCH):
        ids = np.array([encoded.ids for encoded in tokenizer.encode_batch(texts[start : start + BATCH])])
        ids = ids[:, ids.any(axis=0)]  # The model's file pads to 128 tokens.
        mask = (ids > 0).astype(np.int64)
        tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        means.append(np.einsum("bt,btf->bf", mask.astype(np.float32), tokens))
    vectors = np.random.default_rng(0).permutation(np.concatenate(means))
    np.save(out, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
