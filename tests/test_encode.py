"""New rows are read in the training file's encoding."""

import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from mlm_numba.datasets import load_dataset

TRAIN = "id,side,size,y\n7,north,1.5,10\n9,south,2,20\n4,west,-200,35\n5,north,4,15\n"
EXPECTED = [[nan, nan, nan, 3], [1, 0, 0, 2.5], [0, 1, 0, nan]]


@pytest.fixture
def write(tmp_path):
    def write(content, name="new.csv"):
        if isinstance(content, str):
            (tmp_path / name).write_text(content, encoding="utf-8")
            return tmp_path / name
        book = openpyxl.Workbook()
        for row in content:
            book.active.append(row)
        book.save(tmp_path / "new.xlsx")
        return tmp_path / "new.xlsx"

    return write


@pytest.fixture
def train(write):
    return lambda text, name="train.csv", **options: load_dataset(write(text, name), **options)


@pytest.fixture
def data(train):
    return train(TRAIN, na_values=[-200, "unknown"])


FORMS = {
    "inputs": "side,size\neast,3\nnorth,2.5\nsouth,\n",
    "other order": "size,side\n3,east\n2.5,north\n-200.0,south\n",
    "capitals": "SIDE,Size,size\neast,0,3\nnorth,0,2.5\nsouth,0,\n",
    "any target": "side,size,y\neast,3,#REF!\nnorth,2.5,\nsouth,unknown,average\n",
    "extras": 'a,side,a,size\n"1,234",east,inf,3\n2,north,1,2.5\nx,south,2,NA\n',
    "semicolons": "Batch 2\n\nside;size\neast;3\nnorth;2,5\nsouth;?\n",
    "tabs": "side\tsize\neast\t3\nNorth \t2.5\nSOUTH\t\n",
    "no header, all columns": "1,east,3,\n2,north,2.5,\n3,south,,\n",
    "no header, no target": "1,east,3\n2,north,2.5\n3,south,\n",
    "no header, inputs": "east,3\nnorth,2.5\nsouth,\n",
    "no header, trailing separator": "1,east,3,5,\n2,north,2.5,6,\n3,south,,7,\n",
    "xlsx": [["size", None, "side", "y"], [3, None, "east", "=1/0"], [2.5, None, "north"]]
    + [[-200, None, "south"]],
    "xlsx, no header": [["east", 3], ["north", 2.5], ["south"]],
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_training_columns(data, write, content):
    X = data.encode(write(content))
    assert_array_equal(X, EXPECTED)
    assert X.dtype == np.float64 and X.flags.c_contiguous


@pytest.mark.parametrize("size", ["real", "string", "{3,2.5,-200}"])
def test_arff(data, write, size):
    header = f"@attribute size {size}\n@attribute y real\n@attribute side {{east,south,north}}\n"
    path = write(header + "@data\n{0 3}\n2.5,oops,north\n-200,?,south\n", "new.arff")
    assert_array_equal(data.encode(path), EXPECTED)


@pytest.mark.parametrize("side", [object, "string", "category"])
@pytest.mark.parametrize("size", [object, "Float64", "float32", "category", "string"])
def test_pandas(data, side, size):
    frame = pd.DataFrame({"size": [3, 2.5, None], "side": ["east", "north", "south"]}, [4, 4, 1])
    frame = frame.astype({"side": side, "size": size})
    before = frame.copy()
    assert_array_equal(data.encode(frame), EXPECTED)
    assert_array_equal(data.encode(frame[["side", "size"]].set_axis([0, 1], axis=1)), EXPECTED)
    assert data.encode(frame[:0]).shape == (0, 4)
    assert frame.equals(before)


def test_polars(data):
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"size": [3.0, 2.5, None], "side": ["east", "north", "south"]})
    assert_array_equal(data.encode(frame), EXPECTED)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("side,size\nwest,7\n", [[0, 0, 1, 7]]),
        ("west,7", [[0, 0, 1, 7]]),
        ("west,", [[0, 0, 1, nan]]),
        ("side,size\nwest,\nnorth,\n", [[0, 0, 1, nan], [1, 0, 0, nan]]),
        ("side,size\n,1\n,2\n", [[nan, nan, nan, 1], [nan, nan, nan, 2]]),
        ("west,\nnorth,\n", [[0, 0, 1, nan], [1, 0, 0, nan]]),
        ("west,1\nsize,2\n", [[0, 0, 1, 1], [nan, nan, nan, 2]]),
        ([["side", "size"], ["west"]], [[0, 0, 1, nan]]),
    ],
)
def test_rows_that_show_little_on_their_own(data, write, content, expected):
    assert_array_equal(data.encode(write(content)), expected)


def test_levels_that_look_like_something_else(train, write):
    header = "@attribute k {01,2,A,NA,average}\n@attribute x real\n@attribute y real\n@data\n"
    data = train(header + "A,1,2\n", "train.arff")
    assert_array_equal(data.encode(write("k,x\n01,0\n2,0\n")), np.eye(6)[:2])
    assert_array_equal(data.encode(write([["k", "x"], [1, 0], [2, 0]])), np.eye(6)[:2])
    assert_array_equal(data.encode(pd.DataFrame({"k": [1.0, 2.0], "x": 0})), np.eye(6)[:2])
    assert_array_equal(data.encode(write("k,x\nA,0\nNA,0\naverage,0\n")), np.eye(6)[2:5])


def test_case_counts_where_the_levels_differ_in_it(train, write):
    data = train("gene,y\nAA,1\nAa,2\nAA,3\n")
    assert_array_equal(data.encode(write("gene\nAa\naa\n")), [[0, 1], [nan, nan]])


def test_booleans(train):
    data = train("a,b,y\nTRUE,1,5\nFALSE,0,6\n")
    frame = pd.DataFrame({"a": [True, None], "b": [False, None]}, dtype="boolean")
    assert_array_equal(data.encode(frame), [[0, 1, 0], [nan] * 3])
    assert_array_equal(data.encode(frame.astype(object)), [[0, 1, 0], [nan] * 3])


def test_text_alone_with_no_header(train, write):
    data = train("a,b,y\np,u,1\nq,v,2\n")
    assert_array_equal(data.encode(write("p,u\nq,v\n")), data.X)


def test_a_training_file_with_no_header(train, write):
    data = train("1,5,3\n4,2,6\n")
    for text in "0,1\n7,8\n", "a,b\n0,1\n7,8\n", "column_2,column_1\n1,0\n8,7\n":
        assert_array_equal(data.encode(write(text)), [[0, 1], [7, 8]])


def test_names_that_are_numbers(train, write):
    data = train("0,1,2,3\n5,3,9,1\n2,8,4,4\n")
    assert_array_equal(data.encode(write("2,0,1\n9,5,3\n")), [[5, 3, 9]])
    assert_array_equal(data.encode(write("7,7,7\n0,1,2\n")), [[7, 7, 7], [0, 1, 2]])
    with pytest.raises(ValueError, match="'2' are missing"):
        data.encode(write("0,1,3\n9,5,3\n"))


def test_the_training_file_settles_the_decimal_mark(train, write):
    data = train("a;b;y\n1,5;2;3\n")
    assert_array_equal(data.encode(write("a;b\n1,234;1.234\n")), [[1.234, 1234]])
    assert_array_equal(data.encode(write("a,b\n1.234,2\n")), [[1.234, 2]])


def test_a_blank_row_in_a_single_column(train, write):
    with pytest.raises(ValueError, match="row 3 is blank"):
        train("x,y\n1,2\n").encode(write("x\n1\n\n2\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("side,y\nwest,1\n", "new.csv: the input column.s. 'size' are missing"),
        ("place,area\nx,1\n", "'side', 'size' are missing; the columns here are 'place', 'area'"),
        ("side,size\n-,-\nwest,1\n", "row 2 holds only dashes"),
        ("west,big\nnorth,1\n", "row 1, column 'size': 'big'"),
        ("side,size,size\nwest,1,2\n", "two columns are named 'size'"),
        ("side,size\nwest,big\n", "row 2, column 'size': 'big'"),
        ("side,size\n#REF!,1\n", "row 2, column 'side': '#REF!'"),
        ("side,size\nwest,1\nwest,2\nTotal,3\n", "row 4 .* total"),
        ("side,size\nwest,4\nwest,5\nwest,6\n,15\n", "row 5 holds the totals"),
        ("side,size\n", "no rows"),
        ("1,west,2,3,4\n", "5 column.s. can only be matched by position"),
        ([[None, "west", 1]], "column 1 is empty and there is no header"),
    ],
)
def test_mistakes_are_named(data, write, content, message):
    with pytest.raises(ValueError, match=message):
        data.encode(write(content))


def test_an_array_has_no_columns_to_match(data):
    with pytest.raises(TypeError, match="path or a DataFrame, not ndarray"):
        data.encode(data.X)


def test_a_pickled_data_set_still_encodes(data, write):
    assert_array_equal(pickle.loads(pickle.dumps(data)).encode(write(FORMS["inputs"])), EXPECTED)


def test_real_files_encode_to_their_own_inputs(data_dir):
    paths = [*data_dir.glob("forms/*"), *data_dir.glob("classification/*"), data_dir / "sf1.arff"]
    targets = {"penguins_raw": ["Body Mass (g)"]}
    for path in paths:
        if path.stem != "airline":  # it has no input but its date
            data = load_dataset(path, targets=targets.get(path.stem), na_values=[-200])
            assert_array_equal(data.encode(path), data.X, err_msg=path.name)
