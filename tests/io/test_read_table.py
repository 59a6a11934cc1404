import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import finish, start
from scipy.spatial.distance import cdist
from sklearn.datasets import dump_svmlight_file

import nnscale_dask as nn

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": RNG.normal(5, 2, 40).round(2),
        "income": RNG.normal(2000, 2500, 40).round(1),
        "count": RNG.integers(0, 9, 40),
        "Kind": RNG.choice(["bénin", "None", "NA"], 40),
    }
)
FEATURES, LABELS = FRAME.iloc[:, :3].to_numpy(float), FRAME.Kind.tolist()
CSV = FRAME.to_csv(index=False)
LINES = CSV.splitlines()
TEXTS = {
    "plain": CSV,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": FRAME.assign(income=FRAME.income.map("${:,.2f}".format)).to_csv(index=False),
    "aligned": FRAME.to_string(index=False),
    "spaces after commas": FRAME.to_csv(index=False, quoting=1).replace(",", ", "),
    "titles, blanks and notes": "Survey, spring\n\nSource: us,,,\n"
    + CSV.replace("\n", "\r\n\r\n")
    + ",,,\nTotal,1,2,\nEnd\n",
    "no header": "\n".join(LINES[1:]),
    "row numbers": FRAME.to_csv(),
    "R's row names": FRAME.to_csv(index_label=False),
    "shuffled ids": FRAME.set_index(
        pd.Index(RNG.choice(10**6, 40, replace=False), name="patientId")
    ).to_csv(),
    "text ids": FRAME.set_index(pd.Index([f"s{n}" for n in range(40)], name="sample")).to_csv(),
    "a sampled index": FRAME.set_index(np.arange(40) * 7 % 13).to_csv(),
    "a repeating id": FRAME.set_index(pd.Index(np.arange(40) // 3, name="patient_id")).to_csv(),
    "numbers as names": CSV.replace("größe,income,count", "400,410,420"),
    "trailing commas": CSV.replace("\n", ",\n"),
    "repeated header": "\n".join([*LINES[:20], LINES[0], *LINES[20:]]),
    "unlabelled and empty rows": CSV + "?,NA,,None\n,,,\n1,2,3,\n",
    "slips": CSV.replace("bénin", "BE\u0301NIN.\u00a0", 1),
}


def assert_is_the_table(path, target="last", labels=LABELS, **options):
    X, y = nn.read_table(path, target, **options)
    np.testing.assert_array_equal(X, FEATURES)
    assert y.tolist() == labels


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(tmp_path, name):
    (tmp_path / "a.csv").write_bytes(TEXTS[name].encode())
    assert_is_the_table(tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_gzip(tmp_path, encoding):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CSV.encode(encoding)))
    assert_is_the_table(tmp_path / "a.csv.gz", "kind", encoding=encoding)
    if encoding == "utf-8-sig":
        assert_is_the_table(tmp_path / "a.csv.gz", "kind")
    else:
        with pytest.raises(ValueError, match=f"not in UTF-8. Pass encoding=.*{encoding}"):
            nn.read_table(tmp_path / "a.csv.gz", "kind")


def test_a_typeset_minus_is_read_as_utf_8(tmp_path):
    text = FRAME.assign(Kind=1).rename(columns={"größe": "size"}).to_csv(index=False)
    assert "-" in text
    (tmp_path / "a.csv").write_text(text.replace("-", "\N{MINUS SIGN}"), "utf-8")
    assert_is_the_table(tmp_path / "a.csv", labels=[1] * 40)


def test_other_formats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"read me": ["first"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    FRAME.astype({"Kind": "category"}).set_index(np.arange(40) ** 2).to_parquet("a.parquet")
    np.savez("a.npz", X=FEATURES, Kind=np.array(LABELS))
    xr.Dataset({"X": (("row", "column"), FEATURES), "Kind": ("row", np.array(LABELS, object))}).to_zarr(
        "a.zarr", consolidated=False
    )
    attributes = "".join(f"@attribute {name} numeric\n" for name in FRAME.columns[:3])
    Path("a.arff").write_text(
        f"% note\n@relation a\n{attributes}@attribute Kind {{bénin,None,NA}}\n@data\n" + "\n".join(LINES[1:]),
        "utf-8",
    )
    for name in ("a.xlsx", "a.parquet", "a.npz", "a.zarr", "a.arff"):
        assert_is_the_table(name, "KIND")
    numbers = FRAME.Kind.factorize()[0]
    np.save("a.npy", np.column_stack([numbers, FEATURES]))
    dump_svmlight_file(FEATURES, numbers, "sparse", zero_based=False)
    assert_is_the_table("a.npy", 1, numbers.tolist())
    assert_is_the_table("sparse", None, numbers.tolist())


def test_categories_are_all_one_apart(tmp_path):
    (tmp_path / "a.csv").write_text("colour,wet,y\nred,no,0\nblue,no,1\ngreen,no,0\nred,yes,1\n")
    X, _ = nn.read_table(tmp_path / "a.csv", "y")
    assert np.linalg.norm(X[1:] - X[0], axis=1) == pytest.approx(1)


@pytest.mark.parametrize("classes", [["1.1", "1.10"], ["1", "2", "None"], ["Aaa", "AAA"], ["part", "total"]])
def test_distinct_labels_stay_distinct(tmp_path, classes):
    labels = np.repeat(classes, 15).tolist()
    (tmp_path / "a.csv").write_text(
        "y,x,z\n" + "".join(f"{label},{row / 7},1\n" for row, label in enumerate(labels))
    )
    assert nn.read_table(tmp_path / "a.csv", "y")[1].tolist() == labels


def test_options_override_guesses(tmp_path):
    (tmp_path / "a.csv").write_text(TEXTS["row numbers"])
    X, _ = nn.read_table(tmp_path / "a.csv", "kind", keep=[1], ignore=["income"])
    np.testing.assert_array_equal(X, np.column_stack([np.arange(40), FEATURES[:, [0, 2]]]))
    (tmp_path / "b.csv").write_text("x;y\n1,234;a\n2,500;b\n")
    assert [nn.read_table(tmp_path / "b.csv", "y", decimal=mark)[0][0, 0] for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("\n".join([*LINES[:9], "", "1,2,3,a,b", *LINES[9:]]), "kind", "line 11 has 5 values"),
        (CSV + "1,2\n", "kind", "line 42 has 2 values"),
        (CSV, "class", "The columns are: größe, income, count, Kind"),
        (CSV, None, "Pass --target with one of"),
        ("x,y\n1,a\n2,a\n", "y", "nothing to predict"),
        ("x;y\n1,234;a\n2,500;b\n", "y", "Pass --decimal"),
        (CSV, "kind --encoding klingon", "There is no encoding 'klingon'"),
        ("", "y", "no rows"),
        ("\n".join([*LINES[:20], '1,2,3,"big', *LINES[20:]]), "kind", "line 21 opens a quote"),
        ("\0\1\2" * 99, "y", "Pass --encoding"),
    ],
    ids=range(10),
)
def test_bad_files_get_one_line(nnscale, text, target, message):
    Path("a.csv").write_text(text, "utf-8")
    code, _, err = nnscale("curve", "a.csv", *(["--target", *target.split()] if target else []))
    assert (code, err.count("\n")) == (2, 1)
    assert message in err


def test_the_command_reports_what_it_found(nnscale):
    points, labels = nn.problems.GaussianPair().sample(np.random.default_rng(0), 400, 2)
    frame = pd.DataFrame(
        {"[bold]x": points[:, 0], "noise": 1000 * points[:, 1], "flat": 1, "y": np.array(["a", "NA"])[labels]}
    )
    pd.concat([frame, frame[:200], frame[:1].assign(y="rare")]).reset_index(drop=True).to_csv("a.csv")
    code, out, _ = nnscale("curve", "a.csv", "--target", "Y", "--target-error", "1%", "--verbose")
    assert code == 0
    for phrase in (
        "Left out column1",
        'The label "NA"',
        "199 of the 601 rows are copies",
        "3 rows have conflicting labels",
        "no effect: flat",
        "noise dominates",
        "rare (1)",
        "Used standardised features",
        "With all 402 rows",
        "Back-test: from 50 of your rows",
        "The target, an error of 1.00%",
    ):
        assert phrase in out
    assert "Left out column1" in xr.open_zarr("a-curve.zarr").attrs["data_check"]
    assert Path("a-curve.zarr.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_json_and_the_flow_agree_with_the_function(nnscale):
    Path("a.csv").write_text(CSV, "utf-8")
    command = (
        "curve",
        "a.csv",
        "--target",
        4,
        "--scale",
        "none",
        "--json",
        "--rules",
        "3-NN",
        "1-NN",
        "--n-samples",
        5,
    )
    expected = nn.learning_curve(FEATURES, LABELS, "3-NN", 39).error.item()
    for out in (
        nnscale(*command)[1],
        finish(start(*command, "--prefect", "--workers", 1, "-o", "flow.zarr"))[0],
    ):
        assert json.loads(out)["error"] == pytest.approx(expected)


@pytest.fixture
def embeddings(nnscale):
    rng = np.random.default_rng(0)
    labels = np.array(["cat", "=dog"])[np.arange(120) % 2]
    vectors = (rng.standard_normal((120, 70)) + 0.3 * (labels == "cat")[:, None]) * rng.uniform(
        1, 9, (120, 1)
    )
    texts = [f"Text {row}, with commas, and more,\nover, two, or, three lines\n" for row in range(120)]
    frame = pd.DataFrame(
        {"text": texts, "n_chars": rng.integers(9, 900, 120), "vector": list(vectors), "y": labels}
    )
    frame.to_parquet("a.parquet")
    frame.to_json("a.jsonl", orient="records", lines=True, double_precision=15)
    frame.drop(columns="vector").to_csv("texts.csv", index=False)
    np.savez("a.npz", X=vectors, kinds=labels)
    np.save("a.npy", vectors), np.save("y.npy", labels)
    return frame, vectors, labels


@pytest.mark.parametrize(
    "source",
    [
        ("a.parquet", "--target", "y", "--features", "vector"),
        ("a.jsonl", "--target", "y", "--ignore", "n_chars", "--ignore", "text"),
        ("a.npy", "--labels", "y.npy"),
        ("a.npz",),
    ],
)
def test_embeddings_as_people_save_them(nnscale, embeddings, source):
    frame, vectors, labels = embeddings
    nearest = nn.kneighbors(frame.vector, metric="cosine")[1][:, 0]
    assert (nearest == np.argsort(cdist(vectors, vectors, "cosine"))[:, 1]).all()
    code, out, err = nnscale("curve", *source, "--scale", "unit", "--rules", "1-NN", "--json")
    assert code == 0, err
    assert json.loads(out)["error"] == pytest.approx(np.mean(labels[nearest] != labels))


def test_predictions_for_embeddings_export_to_csv(nnscale, embeddings):
    _, vectors, labels = embeddings
    assert "Encoded as prose: text" in nnscale("neighbors", "a.parquet")[2]
    assert (
        "Features: n_chars, vector."
        in nnscale("predict", "a.parquet", "--target", "y", "--ignore", "text")[2]
    )
    assert "not a .csv file" in nnscale("neighbors", "a.npy", "-o", "found.csv")[2]
    nnscale("predict", "a.npy", "a.parquet", "--labels", "y.npy", "--features", "vector", "-o", "p.zarr")
    nnscale("neighbors", "a.npy", "-k", 2, "-o", "n.zarr")
    nnscale("report", "p.zarr", "--csv", "."), nnscale("report", "n.zarr", "--csv", ".")
    predicted = pd.read_csv("p.zarr.predict.csv")
    assert predicted.label.tolist() == [label.replace("=", "'=") for label in labels]
    assert (predicted["posterior cat"] == (labels == "cat")).all()
    assert (pd.read_csv("n.zarr.neighbors.csv")["row 2"] == np.argsort(cdist(vectors, vectors))[:, 2]).all()


def test_quoted_text_may_span_lines(embeddings):
    X, y = nn.read_table("texts.csv", "y", ignore="text")
    assert (X[:, 0].tolist(), y.tolist()) == (embeddings[0].n_chars.tolist(), embeddings[2].tolist())


def test_duplicates_are_dropped_on_request(nnscale):
    FRAME.to_csv("once.csv", index=False), pd.concat([FRAME, FRAME[:25]]).to_csv("twice.csv", index=False)
    once, twice = (
        json.loads(nnscale("curve", name, "--target", "kind", "--drop-duplicates", "--json")[1])
        for name in ("once.csv", "twice.csv")
    )
    assert (twice["n_rows"], twice["curve"]) == (40, once["curve"])


def test_a_long_file_is_read_in_blocks_like_a_short_one(tmp_path):
    values = np.random.default_rng(0).normal(0, 50, (30_000, 12)).round(4)
    filled = values.copy()
    values[29_000, 3] = np.nan
    filled[29_000, 3] = np.nanmedian(values[:, 3])
    for options in ({}, {"sep": ";", "decimal": ","}):
        pd.DataFrame(values).add_prefix("x").assign(y=1).to_csv(tmp_path / "a.csv", index=False, **options)
        np.testing.assert_array_equal(nn.read_table(tmp_path / "a.csv", "y")[0], filled)
