"""What a column's name says: its role, and its unit."""

import re

import numpy as np
import pandas as pd

from mlm_numba.arrays import Floats
from mlm_numba.datasets.cells import as_text
from mlm_numba.features.spelling import fold

UNITS = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048, "in": 0.0254}
_SPELLED = {"feet": 0.3048, "inches": 0.0254} | {
    prefix + word: UNITS[short]
    for prefix, short in (("", "m"), ("centi", "cm"), ("milli", "mm"), ("kilo", "km"))
    for word in ("metre", "metres", "meter", "meters")
}
_TRUE = "(true|truth|gt|groundtruth|real|actual|ref|pos|position|coord|coordinate|anchor|tag)*"
AXES = {
    axis: re.compile(f"{_TRUE}({words}){_TRUE}")
    for axis, words in (
        ("x", "x|east|easting"),
        ("y", "y|north|northing"),
        ("z", "z|h|up|height|elevation|alt|altitude"),
    )
}
_ID = "(id|name|no|nr|number|index|address)?"
_ANCHOR = "anchor|ap|beacon|station|node|bssid|mac"
_RANGE = "rtt|range|distance|dist|measured"
ANCHOR = re.compile(f"({_ANCHOR}){_ID}|id|name|label|address")
RANGE = re.compile(f"({_RANGE})+|d|r")
DEVICE = re.compile(f"(tag|device){_ID}")
SCAN = [  # the more telling first
    re.compile(f"(scan|epoch|sample|seq|frame|round|fix){_ID}"),
    re.compile("t|ts|date|(date)?time(stamp)?(s|ms|us|ns|sec|utc)?"),
    re.compile(f"(point|measurement|row){_ID}|id|index|no|nr|name|label|rownames|unnamed0"),
]
_AROUND_A_NAME = f"({_RANGE}|{_ANCHOR}|to|[dra](?=\\d))*"


def key(text: object) -> str:
    """What two spellings of one name have in common."""
    return re.sub(r"[\W_]+", "", fold(as_text(text)))


def split_unit(header: str) -> tuple[str, float | None]:
    """The header "Range (mm)" gives ("range", 0.001)."""
    found = re.fullmatch(r"(.*?\w.*?)(?: in)?[\W_]+([a-z]+)\W*", fold(header))
    if found and (unit := (UNITS | _SPELLED).get(found[2])):
        return key(found[1]), unit
    return key(header), None


def named(table: pd.DataFrame, role: re.Pattern[str]) -> list[str]:
    return [header for header in table if role.fullmatch(split_unit(header)[0])]


def is_range_to(header: str, name: str) -> bool:
    """As "AP1 RTT(mm)" and "dist_ap1" are, for the anchor whose name has the key "ap1"."""
    pattern = f"{_AROUND_A_NAME}{re.escape(name)}({_RANGE})*"
    return name == key(header) or bool(re.fullmatch(pattern, split_unit(header)[0]))


def has_header(table: pd.DataFrame) -> bool:
    return not all(re.fullmatch(r"column_\d+", header) for header in table)


def axis_columns(table: pd.DataFrame) -> list[str]:
    """Those of x, y and perhaps z; or none."""
    found = {axis: named(table, role) for axis, role in AXES.items()}
    for axis, headers in found.items():
        if len(headers) > 1:
            raise ValueError(f"each of {quoted(headers)} could be {axis}; keep one")
    columns = [header for headers in found.values() for header in headers]
    if columns and not (found["x"] and found["y"]):
        raise ValueError(f"a position needs x and y, but there is only {quoted(columns)}")
    return columns


def unit_of(columns: list[str], given: float | None, default: float) -> Floats:
    """Each column's unit in metres. Units in the headers must agree with one that is `given`."""
    stated = {header: unit for header in columns if (unit := split_unit(header)[1])}
    for header, unit in stated.items():
        if given and unit != given:
            raise ValueError(f"column {header!r} states another unit than the option; drop one")
    if len(set(stated.values())) > 1 and len(stated) < len(columns):
        raise ValueError(f"{quoted(list(stated))} differ in unit, so state one in every column")
    usual = given or next(iter(stated.values()), default)
    return np.array([stated.get(header, usual) for header in columns])


def numbers(table: pd.DataFrame, columns: list[str]) -> Floats:
    for header in columns:
        if table[header].dtype != float:
            raise ValueError(
                f"column {header!r} must hold plain numbers, but has text such as "
                f"{table[header].dropna().iloc[0]!r}; list text that means a gap in --na-values"
            )
    return table[columns].to_numpy(float)


def texts(column: pd.Series) -> list[str]:
    return ["" if pd.isna(cell) else as_text(cell) for cell in column]


def quoted(names: list[str]) -> str:
    return ", ".join(map(repr, names[:8])) + ", ..." * (len(names) > 8)
