"""Embeddings, on a small real model. Those tests skip where it cannot be had."""

import itertools
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import nnscale_dask as nn
from nnscale_dask.text import embedding, model_files
from nnscale_dask.text.embedding import Embedding
from nnscale_dask.text.model_files import EXAMPLE, find_model
from nnscale_dask.text.network import Network
from nnscale_dask.text.texts import Texts

ANIMALS = "dog cat horse sheep goat rabbit tiger lion zebra camel otter badger wolf fox bear moose deer mouse"
FOODS = (
    "bread cheese soup pasta rice pizza salad butter cake honey yogurt noodles toast pie stew jam curry tofu"
)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NNSCALE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def files():
    try:
        return find_model(EXAMPLE)
    except ValueError as error:
        pytest.skip(str(error))


@pytest.fixture
def things():
    """No telling word comes twice, so counting words cannot help."""
    rows = [(word, kind) for kind, words in (("animal", ANIMALS), ("food", FOODS)) for word in words.split()]
    return pd.DataFrame(
        [(f"we talked about the {word} today", kind) for word, kind in rows], columns=["note", "kind"]
    )


def embed(texts, model=EXAMPLE):
    return Embedding.named(model).vectors(Texts(np.array(texts, object)))


def test_the_similarities_are_those_in_the_quickstart_of_sentence_transformers(files):
    vectors = embed(["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."])
    expected = [[1, 0.6660, 0.1046], [0.6660, 1, 0.1411], [0.1046, 0.1411, 1]]
    np.testing.assert_allclose(vectors @ vectors.T, expected, atol=2e-4)


def test_a_long_text_is_cut_at_the_models_limit(files):
    np.testing.assert_allclose(*embed(["word " * 300, "word " * 600]), atol=1e-6)


def test_an_interrupted_run_resumes_and_a_finished_one_computes_nothing(files, things, monkeypatch, capsys):
    expected, computed, real = Network(EXAMPLE, files).embed(things.note), [], Network.embed
    space, calls = Embedding.named(EXAMPLE), itertools.count()

    def counted(self, texts):
        if next(calls) == 2:
            raise KeyboardInterrupt
        computed.extend(texts)
        return real(self, texts)

    monkeypatch.setattr(embedding, "_UNIT_TEXTS", 8)
    monkeypatch.setattr(Network, "embed", counted)
    with pytest.raises(KeyboardInterrupt):
        space.vectors(Texts(things.note.to_numpy(object)))
    assert len(computed) == 16
    for _ in range(2):
        np.testing.assert_allclose(embed(list(things.note)), expected, atol=1e-6)
    assert sorted(computed) == sorted(things.note)
    assert "36/36" in capsys.readouterr().err


def test_a_model_that_was_downloaded_needs_no_request(files, monkeypatch):
    hub, offline = model_files.library("huggingface_hub"), []
    download = hub.snapshot_download

    def noted(name, **options):
        offline.append(options["local_files_only"])
        return download(name, **options)

    monkeypatch.setattr(hub, "snapshot_download", noted)
    assert find_model(EXAMPLE) == files
    assert set(offline) == {True}


def test_a_folder_is_a_model_and_its_pooling_counts(files, things, tmp_path):
    shutil.copy(files.tokenizer, tmp_path)
    (tmp_path / "model.onnx").symlink_to(files.graph)
    by_name = nn.read_table(things, "kind", embed=EXAMPLE)[0]
    np.testing.assert_allclose(nn.read_table(things, "kind", embed=tmp_path)[0], by_name, atol=1e-6)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert abs(nn.read_table(things, "kind", embed=tmp_path)[0] - by_name).max() > 0.01


def test_compare_races_a_model_against_tfidf(files, things):
    sets = {"words": ["note"], "model": [f"note@{EXAMPLE}"]}
    result = nn.compare(things, "kind", sets=sets, model="logistic", independent=True)
    assert list(result.rule.values) == ["model", "words"]
    assert result.score.values[0] < 0.1 < 0.3 < result.score.values[1]


def test_predict_embeds_the_queries(files, things, nnscale):
    things.to_csv("things.csv", index=False)
    pd.DataFrame({"note": ["a hungry leopard", "some lasagne"]}).to_csv("new.csv", index=False)
    options = "--target", "kind", "--embed", EXAMPLE, "--export", "labels.csv"
    assert nnscale("predict", "things.csv", "new.csv", *options)[0] == 0
    assert list(pd.read_csv("labels.csv").label) == ["animal", "food"]


def test_without_a_model_its_libraries_are_not_needed_and_with_one_the_extra_is_named(things, monkeypatch):
    for name in ("huggingface_hub", "huggingface_hub.errors", "onnxruntime", "tokenizers"):
        monkeypatch.setitem(sys.modules, name, None)
    assert len(nn.read_table(things, "kind")[0]) == len(things)
    with pytest.raises(ValueError, match=r'pip install "\.\[embed\]"'):
        nn.read_table(things, "kind", embed=EXAMPLE)


def test_an_unknown_model_and_a_table_without_prose_get_a_remedy(things, tmp_path, monkeypatch):
    monkeypatch.setattr(model_files.library("huggingface_hub.constants"), "HF_HUB_OFFLINE", True)
    for name in ("nobody/no-such-model", "./no/such/folder"):
        with pytest.raises(ValueError, match=r"There is no folder .* Check the connection and the name"):
            nn.read_table(things, "kind", embed=name)
    with pytest.raises(ValueError, match=r"has no onnx/model\.onnx.*optimum-cli"):
        nn.read_table(things, "kind", embed=tmp_path)
    with pytest.raises(ValueError, match="no column of prose to embed"):
        nn.read_table(things.assign(note=np.linspace(0, 1, len(things))), "kind", embed=EXAMPLE)
