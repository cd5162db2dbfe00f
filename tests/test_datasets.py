import socket
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from numpy.testing import assert_array_equal

from mlm_numba.datasets import CATALOGUE, load_dataset

SHOP = """id,day,note,kind,size,price
7,2024-01-15,came in late on a Friday,red,1.5,10
9,2024-01-15,,blue,,20
4,2024-01-16,the box was badly dented,,3,
5,2024-01-16,,red,4,40
"""


@pytest.fixture(autouse=True)
def openml(monkeypatch):
    """A stand-in for OpenML, offline until it is given a `name` and a `frame` to serve."""
    server = SimpleNamespace(name=None, frame=None, requests=[])

    def fetch(**request):
        server.requests.append(request)
        if server.frame is None:
            raise URLError("no route to host")
        return SimpleNamespace(frame=server.frame, details={"name": server.name})

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch)
    monkeypatch.delenv("MLM_DATA_DIR", raising=False)
    return server


@pytest.fixture
def load(tmp_path):
    def load(text, name="shop.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load_dataset(tmp_path / name, **options)

    return load


def stand_in(name):
    values = np.random.default_rng(0).integers(0, 9, CATALOGUE[name].shape)
    return pd.DataFrame(values).add_prefix("v")


def test_encoding_and_summary(load):
    data = load(SHOP)
    nan = np.nan
    assert_array_equal(data.X, [[0, 1, 1.5], [1, 0, nan], [nan, nan, 3], [0, 1, 4]])
    assert_array_equal(data.Y, [[10], [20], [nan], [40]])
    assert data.X.flags.c_contiguous and data.X.dtype == data.Y.dtype == np.float64
    assert data.input_names == ["kind=blue", "kind=red", "size"]
    assert data.summary().splitlines() == [
        "shop: 4 rows, 3 inputs, 1 target (price)",
        "Missing cells: 3 in the inputs, 1 in the targets",
        "The target is the last column, price; see --targets.",
        "One-hot encoded inputs: kind (2 levels)",
        "Left out: id (identifier), day (date or time), note (free text)",
    ]


def test_choosing_targets(load):
    assert load(SHOP, n_targets=2).target_names == ["size", "price"]
    data = load(SHOP, targets=["price", "kind"])
    assert data.target_names == ["price", "kind=blue", "kind=red"]
    assert data.input_names == ["size"]
    assert "One-hot encoded targets: kind" in data.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": ["Prize"]}, "nearest names are 'price'"),
        ({"targets": ["day"]}, "'day' .date or time. cannot be a target"),
        ({"targets": ["note"]}, "'note' .free text. cannot be a target"),
        ({"targets": ["size", "size"]}, "each once"),
        ({"targets": ["price"], "n_targets": 1}, "not both"),
        ({"n_targets": 0}, "at least one target"),
        ({"n_targets": 6}, "at least one target and one input"),
        ({"n_targets": 3}, "no column is left as an input"),
    ],
)
def test_wrong_targets(load, options, message):
    with pytest.raises(ValueError, match=message):
        load(SHOP, **options)


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("", "0|1|2|3", "row numbers"),
        ("Sample No.", "1|2|3|4", "row numbers"),
        ("PassengerId", "8|3|5|1", "identifier"),
        ("car", "Fiat|Audi|Saab|Kia", "identifier or free text"),
        ("when", "31.01.2024|31.01.2024|1.2.2024|1.2.2024", "date or time"),
        ("when", "31 Jan 2024|31 Jan 2024|1 Feb 2024|1 Feb 2024", "date or time"),
        ("when", "9:30|9:30|10:00|10:00", "date or time"),
        ("when", "2024-01|2024-01|2024-02|2024-02", "date or time"),
        ("Date", "45306|45310|45400|45401", "date or time"),
        ("order day", "45306|45310|45400|45401", "date or time"),
        ("salary", "45306|45310|45400|45401", None),
        ("x", "1|2|3|4", None),
        ("NO", "4|9|2|7", None),
        ("acid", "4|9|2|7", None),
        ("month", "mar|mar|oct|oct", None),
        ("genotype", "AA|Aa|aa|Aa", None),
    ],
)
def test_what_is_left_out(load, name, cells, reason):
    data = load(f"{name},a,b\n" + "".join(f"{cell},1,2\n" for cell in cells.split("|")))
    assert list(data.left_out.values()) == ([reason] if reason else [])


def test_two_spellings_of_a_level(load):
    with pytest.raises(ValueError, match="'kind' has both 'Red' and 'red'"):
        load(SHOP + "6,2024-01-17,,Red,2,30\n")


def test_numeric_levels_are_their_numbers(load):
    text = "@attribute gain {5,3,4}\n@attribute y real\n@data\n3,1\n5,2\n?,3\n"
    assert_array_equal(load(text, "gain.arff").X, [[3], [5], [np.nan]])


@pytest.mark.parametrize("name", [n for n, e in CATALOGUE.items() if e.file and n != "scm1d"])
def test_real_catalogue(data_dir, name):
    entry, data = CATALOGUE[name], load_dataset(name, data_dir=data_dir)
    assert data.X.shape == (entry.n_rows, {"servo": 12, "sf1": 24}.get(name, entry.n_inputs))
    assert data.Y.shape == (entry.n_rows, entry.n_targets)
    assert np.isnan(data.X).sum() == (10_012 if name == "osales" else 0)
    assert not data.left_out


def test_real_files(data_dir):
    servo = load_dataset("servo", data_dir=data_dir)
    assert_array_equal(servo.X[:, -2:], load_dataset(data_dir / "forms/servo.data").X[:, -2:])
    assert load_dataset(data_dir / "wq.arff").Y.shape == (1060, 14)
    assert list(load_dataset(data_dir / "forms/mtcars.csv").left_out) == ["rownames"]
    penguins = load_dataset(data_dir / "forms/penguins_raw.csv", targets=["Body Mass (g)"])
    assert list(penguins.left_out) == ["Sample Number", "Individual ID", "Date Egg", "Comments"]
    medical = load_dataset(data_dir / "forms/medical-train.arff", n_targets=45)
    assert medical.X.shape == (333, 1449)


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "diabetes"])
def test_sets_from_scikit_learn(name):
    X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
    data = load_dataset(name)
    assert_array_equal(data.X, X)
    assert_array_equal(data.Y, y[:, None])


def test_digits_predicts_the_bottom_rows():
    images, data = sklearn.datasets.load_digits().images, load_dataset("digits")
    assert_array_equal(data.X.reshape(-1, 6, 8), images[:, :6])
    assert_array_equal(data.Y.reshape(-1, 2, 8), images[:, 6:])


def test_scm1d_from_the_folder_in_the_environment(tmp_path, monkeypatch, openml):
    frame = stand_in("scm1d")
    header = "".join(f"@attribute {name} numeric\n" for name in frame)
    (tmp_path / "scm1d.arff").write_text(
        f"{header}@data\n{frame.to_csv(header=False, index=False)}"
    )
    monkeypatch.setenv("MLM_DATA_DIR", str(tmp_path))
    assert_array_equal(load_dataset("scm1d").Y, frame.iloc[:, 280:])
    assert not openml.requests


def test_a_namesake_of_another_shape(load, tmp_path):
    text = "@attribute a real\n@attribute b real\n@attribute c real\n@data\n1,2,3\n"
    assert load(text, "enb.arff").target_names == ["c"]
    with pytest.raises(ValueError, match=r"but enb has \(768, 10\)"):
        load_dataset("enb", data_dir=tmp_path)


def test_download(openml):
    openml.name, openml.frame = "enb", stand_in("enb")
    assert_array_equal(load_dataset("enb").Y, openml.frame.iloc[:, 8:])
    assert openml.requests[0]["data_id"] == 41478


@pytest.mark.parametrize(("name", "shaped_like"), [("other", "enb"), ("enb", "edm")])
def test_download_is_verified(openml, name, shaped_like):
    openml.name, openml.frame = name, stand_in(shaped_like)
    with pytest.raises(ValueError, match="OpenML sent .* put enb.arff in"):
        load_dataset("enb")


def test_offline_says_which_file_to_put_where(tmp_path):
    with pytest.raises(FileNotFoundError) as error:
        load_dataset("boston", data_dir=tmp_path)
    assert f"put housing.arff in {tmp_path}" in str(error.value)
    assert socket.getdefaulttimeout() is None


def test_unknown_names():
    with pytest.raises(ValueError, match="nearest names are 'concrete'"):
        load_dataset("concret")
    with pytest.raises(FileNotFoundError, match="absent.csv"):
        load_dataset("absent.csv")
