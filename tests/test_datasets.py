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
        ("OrderDate", "45306|45310|45400|45401", "date or time"),
        ("sold", "20240131|20240201|20231224|", "date or time"),
        ("sold", "20240131093000|20240201120000|20231224235959|20231224235959", "date or time"),
        ("month", "202401|202401|202402|202402", "date or time"),
        ("cost", "202401|202401|202402|202403", None),
        ("cost", "20240131|20240201|20231224|20240231", None),
        ("date", "april|may|june|may", None),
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


def test_the_size_limit_holds_for_one_hot_columns(load, monkeypatch):
    monkeypatch.setattr("mlm_numba.datasets.size.MAX_CELLS", 30)
    with pytest.raises(ValueError, match="5 levels of 'kind' .* 10 rows x 5 columns"):
        load("kind,y\n" + "".join(f"{level},1\n" for level in "abcde" * 2))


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


def test_servo_is_not_downloaded(openml):
    with pytest.raises(FileNotFoundError, match="put servo.arff in"):
        load_dataset("servo")
    assert not openml.requests


def test_a_download_with_classes_for_a_target_is_refused(openml):
    openml.name, openml.frame = "stock", stand_in("stock")
    openml.frame["v9"] = pd.Categorical(["P", "N"] * 475)
    with pytest.raises(ValueError, match="classes for the target 'v9'"):
        load_dataset("stock")


@pytest.mark.parametrize("kind", ["category", object, "string"])
def test_na_values_apply_to_downloads(openml, kind):
    openml.name, openml.frame = "enb", stand_in("enb")
    openml.frame["v0"] = pd.Series(["a", "b", "unknown", "-200.0"] * 192, dtype=kind)
    openml.frame["v1"] = pd.Categorical(["1", "2", "-200", "unknown"] * 192)
    openml.frame["v2"] = [1, 2, -200, 4] * 192
    data = load_dataset("enb", na_values=iter(["unknown", "-200,0"]))
    assert data.input_names[:4] == ["v0=a", "v0=b", "v1", "v2"]
    nan = np.nan
    assert_array_equal(data.X[:4, :4], [[1, 0, 1, 1], [0, 1, 2, 2], [nan] * 4, [nan, nan, nan, 4]])
    assert_array_equal(data.encode(openml.frame), data.X)


def test_a_namesake_in_another_order(load):
    frame = stand_in("wine")
    assert (
        "The target is the last column, v13"
        in load(frame.to_csv(index=False), "wine.csv").summary()
    )
    frame = frame.rename(columns={"v0": "Class"})
    assert load(frame.to_csv(index=False), "wine.csv").target_names == ["Class"]
    data = load(stand_in("enb").to_csv(index=False), "enb.csv")
    assert "The targets are the last 2 columns" in data.summary()


@pytest.mark.parametrize("levels", ["april,may,june", "1,2,3", "5-May,9-May,1-Jun"])
def test_a_declared_nominal_named_like_a_date(load, levels):
    rows = "".join(f"{level},1,2\n" for level in levels.split(",") * 2)
    header = f"@attribute date {{{levels}}}\n@attribute x real\n@attribute y real\n@data\n"
    assert not load(header + rows, "crop.arff").left_out


@pytest.mark.parametrize("odd", ["red\nsee the note on the back of the box " * 2, "<b>red</b>"])
@pytest.mark.parametrize("stem", ["", "a rather dark shade of "])
def test_one_odd_cell_leaves_the_column_in(load, odd, stem):
    cells = [stem + level for level in ["red", "green", "blue"] * 4] + [odd]
    data = load("kind,x,y\n" + "".join(f'"{cell}",1,2\n' for cell in cells))
    assert not data.left_out and f"kind={stem}red" in data.input_names


def test_classes_written_as_digits_are_announced(load):
    data = load("@attribute x real\n@attribute y {1,2,3}\n@data\n5,1\n6,3\n", "a.arff")
    assert_array_equal(data.Y, [[1], [3]])
    assert "classes are read as numbers: y (3 classes)" in data.summary()
    assert "target (3 classes)" in load_dataset("wine").summary()


def test_postcodes_are_levels(load):
    data = load("Zip Code,y\n01234,1\n90210,2\n01234,3\n,4\n")
    assert_array_equal(data.X, [[1, 0], [0, 1], [1, 0], [np.nan] * 2])
    assert_array_equal(data.encode(pd.DataFrame({"Zip Code": ["01234", "90210"]})), np.eye(2))


def test_real_classification_files(data_dir):
    folder = data_dir / "classification"
    assert load_dataset(folder / "wine.arff").target_names == ["class"]
    assert "date=april" in load_dataset(folder / "soybean.arff").input_names
    assert "Contraceptive_method_used (3 classes)" in load_dataset(folder / "cmc.arff").summary()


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
