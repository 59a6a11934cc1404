"""Real rows for the search benchmark: two models' embeddings of sentences, and photographs of clothes.

The sentences come from the installed packages' docstrings. It needs sentence-transformers, and downloads the models.
"""

import gzip
import re
import sysconfig
from pathlib import Path

import numpy as np

MODELS = {"MiniLM": "sentence-transformers/all-MiniLM-L6-v2", "E5": "intfloat/e5-small-v2"}
_IMAGE_HEADER, _PIXELS = 16, 28 * 28


def sentences(count):
    found = {}
    for path in sorted(Path(sysconfig.get_path("purelib")).glob("[psn]*/**/*.py")):
        found |= dict.fromkeys(
            re.findall(r"^ +([A-Z][a-z]+(?: [\w,'-]+){5,13})", path.read_text(errors="ignore"), re.M)
        )
        if len(found) >= count:
            break
    return list(found)[:count]


def main(folder: Path, images: Path | None = None, count: int = 22_048):
    """Write each as FOLDER/NAME.npy, in random order.

    Parameters
    ----------
    images
        Fashion-MNIST's train-images-idx3-ubyte.gz.
    """
    from sentence_transformers import SentenceTransformer

    folder.mkdir(parents=True, exist_ok=True)
    if images:
        pixels = np.frombuffer(gzip.decompress(images.read_bytes()), np.uint8, offset=_IMAGE_HEADER)
        np.save(folder / "Fashion-MNIST.npy", pixels.reshape(-1, _PIXELS)[:count].astype(np.float32))
    texts = np.random.default_rng(0).permutation(sentences(count)).tolist()
    for name, model in MODELS.items():
        vectors = SentenceTransformer(model).encode(texts, batch_size=128, normalize_embeddings=True)
        np.save(folder / f"{name}.npy", vectors)
