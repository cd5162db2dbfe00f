import tracemalloc
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.io.arff import loadarff

from mlm_numba.datasets import read_table

CLEAN = "size,kind,price\n1.5,red,1200\n-2.25,blue,3\n,red,45\n4,blue,7\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [["size", "kind", "price"], [1.5, "red", 1200], [-2.25, "blue", 3], [None, "red", 45]]
ROWS += [[4, "blue", 7]]
ARFF = "@relation r\n@attribute a numeric\n@attribute b integer\n@attribute c {lo,hi}\n@data\n"


@pytest.fixture
def read(tmp_path):
    def read(text, suffix=".csv", **options):
        path = tmp_path / f"table{suffix}"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def assert_clean(table):
    assert list(table) == ["size", "kind", "price"]
    assert_array_equal(table["size"], [1.5, -2.25, np.nan, 4])
    assert table["kind"].tolist() == ["red", "blue", "red", "blue"]
    assert table["price"].tolist() == [1200, 3, 45, 7]


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
    "aligned": CLEAN.replace("\n,", "\nNA,").replace(",", "   ").replace("\n", " \n  "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n").replace("3\n", "3\n  \n,,\n"),
    "padding": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "title": "Prices, 2024\n\n" + CLEAN,
    "padded title": "Prices,,\n" + CLEAN,
    "title of two lines": '"Prices\nof 2024"\n' + CLEAN,
    "export details": "Exported,2024-01-01\nRows,4\n\n" + CLEAN,
    "comments": "# one, two, three\n# four\n" + CLEAN,
    "comment as wide as the table": "# one, two, three\n" + CLEAN,
    "group names": "Item,,Sale\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "savetxt": "# " + CLEAN,
    "savetxt with spaces": "# " + CLEAN.replace("\n,", "\nnan,").replace(",", " "),
    "minus sign": CLEAN.replace("-", "−"),
} | {gap: CLEAN.replace("\n,", f"\n{gap},") for gap in ["NA", "n/a", "?", "None", "-", "#N/A", "."]}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_table(read, text):
    assert_clean(read(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("# note\n1,2\n3,4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("# a b c d\n1 2\n3 4\n", {"column_1": [1, 3], "column_2": [2, 4]}),
        ("A,2\nB,4\n", {"column_1": ["A", "B"], "column_2": [2, 4]}),
        ("a,u\nb,u\n", {"column_1": ["a", "b"], "column_2": ["u", "u"]}),
        ("x,y\na,u\nb,u\n", {"x": ["a", "b"], "y": ["u", "u"]}),
        ("total weight\n1.5\n2\n", {"total weight": [1.5, 2]}),
        ("1\n2\n", {"column_1": [1, 2]}),
        ("x,y\n1,2", {"x": [1], "y": [2]}),
        (",x\n0,5\n1,6\n", {"column_1": [0, 1], "x": [5, 6]}),
        ("#,x\n1,5\n2,6\n", {"#": [1, 2], "x": [5, 6]}),
        ("0,1,2\n5,3,9\n", {"0": [5], "1": [3], "2": [9]}),
        ("0,1,2\n3,4,5\n", {"column_1": [0, 3], "column_2": [1, 4], "column_3": [2, 5]}),
        ("n,2019,2020,2021\nA,5,3,9\n", {"n": ["A"], "2019": [5], "2020": [3], "2021": [9]}),
        ('"x" "y"\n"1" 5 7\n"2" 6 8\n', {"rownames": [1, 2], "x": [5, 6], "y": [7, 8]}),
        ('x,y\n"a,\nb",1\n"c ""d""",2\n', {"x": ["a, b", 'c "d"'], "y": [1, 2]}),
        ("x,y\nnone,1\nmild,2\n", {"x": ["none", "mild"], "y": [1, 2]}),
        ("x,y\nRie\u0308,1\nRië,2\n", {"x": ["Rië", "Rië"], "y": [1, 2]}),
        ("x,y\n0.00000000000000000012,0.30000000000000004\n", {"x": [1.2e-19], "y": [0.1 + 0.2]}),
    ],
)
def test_layouts(read, text, expected):
    assert read(text).to_dict("list") == expected


@pytest.mark.parametrize(
    "header", ["1,2,3", "10,20,30", "450.5,550,625", "0.1,0.2,0.25,0.4,0.5,0.7,0.75,0.9"]
)
def test_a_header_of_numbers(read, header):
    names = header.split(",")
    values = np.random.default_rng(0).random((20, len(names)))
    table = read(header + "\n" + pd.DataFrame(values).to_csv(header=False, index=False))
    assert list(table) == names and "is the header" in table.attrs["notes"][0]
    assert_array_equal(table, values)


@pytest.mark.parametrize("width", [2, 3, 5, 9])
def test_ordinary_rows_are_neither_headers_nor_totals(read, width):
    rng = np.random.default_rng(width)
    for n_rows in [4, 6, 12, 40] * 5:
        for values in (
            rng.normal(size=(n_rows, width)).round(2),
            rng.integers(3, 9, (n_rows, width)),
        ):
            assert_array_equal(read(pd.DataFrame(values).to_csv(header=False, index=False)), values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + ",,1255\n", "row 6 holds the totals"),
        ("a,b\n1,5\n4,6\n7,9\n12,20\n", "row 5 holds the totals"),
        ("a,b\n12,20\n1,5\n4,6\n7,9\n", "row 2 holds the totals"),
        ("n,a,b\nx,1.33,5\ny,4.33,6\nz,7.33,9\nGesamt,13.00,20\n", "row 5 holds the totals"),
        ("a,b\n1,5\n3,6\n8,10\n4,7\n", "row 5 holds the means"),
    ],
)
def test_totals_without_a_label(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_sentinel_among_levels_matches_by_value(read):
    table = read("k,y\na,1\n-200.0,2\n-200.0,3\nb,4\n-200,5\n", na_values=[-200])
    assert table["k"].isna().tolist() == [False, True, True, False, True]


def test_a_row_of_gaps_is_not_a_blank_row(read):
    assert_array_equal(read("x,y\n1,2\nNA,NA\n\n3,4\n"), [[1, 2], [np.nan] * 2, [3, 4]])


@pytest.mark.parametrize("sentinel", ["-200", -200, -200.0, "-200,0"])
@pytest.mark.parametrize("text", ["x;y\n-200,0;1,5\n3;-200\n", "x,y\n-200.0,1.5\n3,-200\n"])
def test_sentinels_match_by_value(read, text, sentinel):
    assert_array_equal(read(text, na_values=[sentinel]), [[np.nan, 1.5], [3, np.nan]])


def test_text_sentinels(read):
    assert_clean(read(CLEAN.replace("\n,", "\nbelow limit,"), na_values=["below limit"]))
    assert_clean(read(CLEAN.replace("\n,", "\ninf,"), na_values=["inf"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("45", "about 45"), "row 4, column 'price': 'about 45'"),
        ("Title\n\n" + CLEAN.replace("45", "#DIV/0!"), "row 6, column 'price': '#DIV/0!'"),
        (CLEAN.replace("1.5", "oops"), "row 2, column 'size'"),
        (CLEAN.replace("blue", "#REF!"), "row 3, column 'kind'"),
        (CLEAN.replace("45", "inf"), "row 4, column 'price'.*not finite"),
        ("kind,y\na,\nb,oops\nc,3\nd,4\n", "row 3, column 'y'"),
        ("1,oops,3\n4,5,6\n7,8,9\n", "row 1, column 'column_2'"),
        ("x,y\n1,ND\n2,ND\n3,ND\n4,.5\n5,.7\n", "row 2, column 'y'.*--na-values"),
        ("x,y\n1,5 kg\n2,6 kg\n", "row 2, column 'y': '5 kg'"),
        ("x,y\ncm,kg\n1,2\n3,4\n", "row 2, column 'x': 'cm'"),
        ("x;y\n1,234;5\n6;7\n", "row 2: '1,234' is ambiguous"),
        ("x;y\n1.234;5\n6;7\n", "row 2: '1.234' is ambiguous"),
        (GERMAN.replace("45", "4.5"), "row 4, column 'price'"),
        ("x\n1,5\n2,5\n", "has 1 cell.* have 2"),
        (CLEAN.replace("blue,3", "blue"), "row 3 .* has 2 cell"),
        (CLEAN.replace("blue,3", "blue,3,5"), "row 3 .* has 4 cell"),
        (CLEAN.replace("red,1200", "red,1,200"), "row 2 .* has 4 cell"),
        (CLEAN + '5,red,"6\n', "quote"),
        (CLEAN + "3.25,Total,1255\n", "row 6 .* total"),
        ("x,x\n1,2\n", "two columns are named 'x'"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        (CLEAN.replace("red", "rød").encode("latin-1"), "save it as UTF-8"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_mistakes_are_named_in_one_line(read, text, message):
    with pytest.raises(ValueError, match=message) as error:
        read(text)
    assert "table.csv" in str(error.value) and "\n" not in str(error.value)


def test_a_stray_cell_far_down_is_found(read):
    with pytest.raises(ValueError, match="row 400002, column 'y'"):
        read("x;y\n" + "1,5;2,5\n" * 400_000 + "1,5;oops\n")


def test_lines_longer_than_the_csv_modules_limit(read):
    values = np.random.default_rng(0).random((3, 8000))
    assert_array_equal(read(pd.DataFrame(values).to_csv(index=False)), values)


def test_missing_and_unsupported_files(read, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.csv"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="cannot read .xls"):
        read("", ".xls")
    with pytest.raises(ValueError, match="not a readable workbook"):
        read(CLEAN, ".xlsx")


def test_xlsx_forms(workbook):
    assert_clean(read_table(workbook(data=ROWS)))
    offset = [["Prices"], [], *([None, *row] for row in ROWS)]
    offset[0].insert(0, None)
    assert_clean(read_table(workbook(notes=[["Made in", 2024]], data=offset)))
    as_text = [[cell and str(cell).replace(".", ",") for cell in row] for row in ROWS]
    assert_clean(read_table(workbook(data=as_text)))


@pytest.mark.parametrize("cell", ["#DIV/0!", "=1/3", "oops", True, datetime(2024, 1, 5)])
def test_xlsx_stray_cells(workbook, cell):
    with pytest.raises(ValueError, match="row 6, column 'price'"):
        read_table(workbook(data=[*ROWS, [1, "red", cell]]))


def test_xlsx_formulas_give_their_stored_values(workbook, tmp_path):
    source = workbook(data=[*ROWS[:3], ['=""', "red", "=40+5"], ROWS[4]])
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).replace(b"40+5</f>", b"40+5</f><v>45</v>")
            new.writestr(name, xml.replace(b'<c r="A4">', b'<c r="A4" t="str">'))
    assert_clean(read_table(tmp_path / "saved.xlsx"))


def test_xlsx_with_two_tables_or_a_footnote(workbook):
    with pytest.raises(ValueError, match="'train', 'test'"):
        read_table(workbook(train=ROWS, test=ROWS))
    with pytest.raises(ValueError, match="row 7 .* note"):
        read_table(workbook(data=[*ROWS, [], [None, "Source: the shop"]]))


def edited(path, *merged, coloured=()):
    book = openpyxl.load_workbook(path)
    for area in merged:
        book.active.merge_cells(area)
    for cell in coloured:
        book.active[cell].fill = openpyxl.styles.PatternFill("solid", fgColor="FFFF00")
    book.save(path)
    return path


def test_xlsx_stray_formats_take_no_room(workbook, monkeypatch):
    monkeypatch.setattr("mlm_numba.datasets.size.MAX_CELLS", 15)
    assert_clean(read_table(edited(workbook(data=ROWS), coloured=["XFD1", "XFD3", "B1048576"])))


def test_xlsx_merged_cells(workbook):
    rows = [
        ["Prices"],
        ["kind", "Size"],
        [None, "w", "h"],
        ["red", 1, 2],
        [None, 3],
        ["blue", 4, 5],
    ]
    table = read_table(edited(workbook(data=rows), "A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5"))
    assert table.to_dict("list") == {"kind": ["red", "red", "blue"], "w": [1, 3, 4], "h": [2, 3, 5]}
    with pytest.raises(ValueError, match="row 6 .'Spring'. is a heading"):
        read_table(edited(workbook(data=[*rows[:5], ["Spring"], rows[5]]), "A2:A3", "A6:C6"))


def test_the_size_limit_holds_in_every_reader(read, workbook, monkeypatch):
    monkeypatch.setattr("mlm_numba.datasets.size.MAX_CELLS", 11)
    for attempt in (lambda: read(CLEAN), lambda: read(ARFF + "1,2,lo\n" * 4, ".arff")):
        with pytest.raises(ValueError, match="4 rows x 3 columns, which is over the limit of 11"):
            attempt()
    with pytest.raises(ValueError, match="5 rows x 3 columns"):
        read_table(workbook(data=ROWS))


def test_a_huge_sparse_arff_is_refused_before_it_takes_memory(read):
    text = (
        "".join(f"@attribute a{j} real\n" for j in range(20_000)) + "@data\n" + "{5 1}\n" * 20_000
    )
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="20,000 rows x 20,000 columns"):
            read(text, ".arff")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("row", ["1,,2,y", ",1,2,y", "1 2,y,,", "1\t2\t'y'", "{0,1,,1 2 2 y}"])
@pytest.mark.parametrize("levels", ["x y", "x,,y,", "'x' 'y'", ", x , y"])
def test_arff_commas_are_white_space(read, row, levels):
    table = read(ARFF.replace("lo,hi", levels) + row, ".arff")
    assert table.to_dict("list") == {"a": [1], "b": [2], "c": ["y"]}
    assert table["c"].cat.categories.tolist() == ["x", "y"]


def test_arff_with_unquoted_spaces_and_empty_cells(read):
    table = read(ARFF.replace("hi", "very hi") + "1,,lo\n{2 very hi}\n3,4,very hi\n", ".arff")
    assert table["c"].tolist() == ["lo", "very hi", "very hi"]
    assert_array_equal(table["b"], [np.nan, 0, 4])


def test_sparse_arff(read):
    table = read(ARFF + "{1 7}\n{0 ?,2 hi}\n{}\n", ".arff")
    assert_array_equal(table[["a", "b"]], [[0, 7], [np.nan, 0], [0, 0]])
    assert table["c"].tolist() == ["lo", "hi", "lo"]
    assert table["c"].cat.categories.tolist() == ["lo", "hi"]


def test_arff_quotes_dates_and_fractions(read):
    text = r"""%% a comment
        @RELATION 'it''s'
        @ATTRIBUTE 'größe, cm' INTEGER % another
        @attribute note string
        @attribute kind{'a, b', "50%", '?'}
        @attribute day date "dd/MM/yyyy HH:mm"
        @DATA
        1.5, 'l\'été', 'a, b', '31/01/2024 10:30' % and another
        ?, "x, y", '?', ?
        {0 2, 1 'p, q', 2 "50%"}
    """
    table = read(text, ".arff")
    assert_array_equal(table["größe, cm"], [1.5, np.nan, 2])
    assert table["note"].tolist() == ["l'été", "x, y", "p, q"]
    assert table["kind"].tolist() == ["a, b", "?", "50%"]
    assert table["day"][0] == datetime(2024, 1, 31, 10, 30) and table["day"][1:].isna().all()


def test_arff_sentinels(read):
    table = read(ARFF + "-200.0,1,lo\n2,3,hi\n", ".arff", na_values=[-200, "hi"])
    assert table.isna().to_numpy().tolist() == [[True, False, False], [False, False, True]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "1,2,lo\n1,x,lo", "row 7, column 'b': 'x'"),
        (ARFF + "1,2,mid", "row 6, column 'c': 'mid' is not a declared level"),
        (ARFF + "1,2", "row 6 has 2 value"),
        (ARFF + "{3 1}", "row 6: '3 1'"),
        (ARFF, "no rows"),
        (ARFF.replace("integer", "relational"), "unsupported type"),
        (ARFF.replace("integer", "date") + "1,soon,lo", "row 6, column 'b'.*not a date"),
        (CLEAN, "row 1: expected '@attribute"),
        ("", "no @data"),
    ],
)
def test_arff_mistakes(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, ".arff")


@pytest.mark.parametrize(
    "name",
    ["atp1d", "atp7d", "wq", "scm20d", "housing", "servo", "stock", "edm", "enb", "oes10", "osales"]
    + ["sf1", "forms/iris", "forms/cpu.with.vendor", "forms/airline", "forms/autompg"]
    + ["forms/weather.numeric"],
)
def test_real_arff_agrees_with_scipy(data_dir, name, tmp_path):
    path = data_dir / f"{name}.arff"
    table = read_table(path)
    header, at, rows = path.read_text("utf-8").partition("@data")
    (tmp_path / "unpadded.arff").write_text(header + at + rows.replace(" ", ""), "utf-8")
    expected, _ = loadarff(tmp_path / "unpadded.arff")
    assert [c.strip("'") for c in table] == [c.strip("'\"") for c in expected.dtype.names]
    for ours, theirs in zip(table, expected.dtype.names, strict=True):
        values = expected[theirs]
        assert_array_equal(table[ours], values.astype(str) if values.dtype.kind == "S" else values)


def test_real_sparse_arff(data_dir):
    path = data_dir / "forms/medical-train.arff"
    expected = np.zeros((333, 1494))
    for i, line in enumerate(path.read_text().split("@data")[1].strip().splitlines()):
        expected[i, [int(entry.split()[0]) for entry in line.strip("{}").split(",")]] = 1
    assert_array_equal(read_table(path).to_numpy().astype(float), expected)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("concrete.csv", (1030, 9), {}),
        ("forms/winequality-red.csv", (1599, 12), {"sep": ";"}),
        ("forms/AirQualityUCI_semicolon.csv", (9357, 14), {"sep": ";", "decimal": ","}),
        ("forms/penguins_raw.csv", (344, 17), {}),
        ("forms/mtcars.csv", (32, 12), {}),
        ("forms/airquality.csv", (153, 7), {}),
        ("forms/servo.data", (167, 5), {"names": [f"column_{j}" for j in range(1, 6)]}),
    ],
)
def test_real_text_agrees_with_pandas_told_the_layout(data_dir, name, shape, options):
    table = read_table(data_dir / name, na_values=[-200])
    expected = pd.read_csv(data_dir / name, na_values=[-200], **options)
    assert table.shape == shape
    assert_frame_equal(table, expected, check_dtype=False, check_column_type=False, rtol=1e-14)


def test_real_aligned_text_equals_its_arff(data_dir):
    expected = read_table(data_dir / "housing.arff").to_numpy().astype(float)
    assert_allclose(read_table(data_dir / "forms/housing.data"), expected)
