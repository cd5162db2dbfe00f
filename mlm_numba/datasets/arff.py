"""Weka's ARFF, with dense or sparse rows."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cells import as_numbers, cell_error, tidy, type_column

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)", re.IGNORECASE)
BEFORE_COMMENT = re.compile(rf"(?:{QUOTED}|(?<=\w)%(?=,|$)|[^%])*")
FIELD = re.compile(rf"(?:^|,)(\s*(?:\d+\s+)?(?:{QUOTED})\s*(?=,|$)|[^,]*)")
NUMERIC = ("numeric", "real", "integer")
DATE_CODES = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
DATE_CODES |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S"}
DATE_CODES |= {"SSS": "%f", "a": "%p", "EEE": "%a", "Z": "%z", "XXX": "%z", "z": "%Z"}

Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    name: str
    kind: str  # one of NUMERIC, "nominal", "string" or "date"
    levels: list[str]  # as written, with their quotes
    date_format: str


def read_arff(path: Path, na_values: Collection[str]) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        bare = (_without_comment(line) for line in file)
        lines = ((r, line) for r, line in enumerate(bare, 1) if line)
        attributes = _read_header(lines)
        # What a sparse row leaves out is zero, or the first level.
        zeros = [a.levels[0] if a.levels else "0" if a.kind in NUMERIC else "?" for a in attributes]
        rows = {r: _read_row(r, line, zeros) for r, line in lines}
    if not rows:
        raise ValueError("there are no rows of data below @data")
    index, cells = pd.Index(list(rows)), np.array(list(rows.values()), dtype=object)
    columns = {
        a.name: _convert(pd.Series(cells[:, j], index, dtype=object, name=a.name), a, na_values)
        for j, a in enumerate(attributes)
    }
    return pd.DataFrame(columns)


def _without_comment(line: str) -> str:
    match = BEFORE_COMMENT.match(line) if "%" in line else None
    return (match[0] if match else line).strip()


def _split(text: str) -> list[str]:
    return FIELD.findall(text) if "'" in text or '"' in text else text.split(",")


def _unquote(text: str) -> str:
    if re.fullmatch(QUOTED, text := text.strip()):
        text = re.sub(r"\\(.)", lambda m: " " if m[1] in "nrt" else m[1], text[1:-1])
    return tidy(text)


def _read_header(lines: Lines) -> list[Attribute]:
    attributes: dict[str, Attribute] = {}
    for r, line in lines:
        if line.lower() == "@data" and attributes:
            return list(attributes.values())
        if line.lower().startswith("@relation"):
            continue
        if not (match := ATTRIBUTE.fullmatch(line)):
            raise ValueError(f"row {r}: expected '@attribute NAME TYPE' or '@data': {line[:40]!r}")
        name, kind, levels = _unquote(match[1]), match[2].lower(), []
        if kind.startswith("{"):
            kind, levels = "nominal", _split(match[2][1:-1])
        elif kind not in (*NUMERIC, "string", "date"):
            raise ValueError(f"row {r}: {name!r} has the unsupported type {kind!r}")
        if name in attributes:
            raise ValueError(f"row {r}: two attributes are named {name!r}")
        attributes[name] = Attribute(name, kind, levels, _unquote(match[3]))
    raise ValueError("there is no @data line; the file is empty, cut short or not ARFF")


def _read_row(r: int, line: str, zeros: list[str]) -> list[str]:
    if line.startswith("{") and line.endswith("}"):
        row = zeros.copy()
        for entry in filter(str.strip, _split(line[1:-1])):
            match = re.fullmatch(r"\s*(\d+)\s+([^{}]+|['\"].+)", entry)
            if not match or int(match[1]) >= len(row):
                raise ValueError(f"row {r}: {entry!r} is not an attribute's index and a value")
            row[int(match[1])] = match[2]
        return row
    row = _split(line.removesuffix(","))
    if len(row) == 1 < len(zeros):
        row = re.findall(rf"{QUOTED}|\S+", line)
    if len(row) != len(zeros):
        raise ValueError(f"row {r} has {len(row)} value(s) but there are {len(zeros)} attributes")
    return row


def _convert(raw: pd.Series, attribute: Attribute, na_values: Collection[str]) -> pd.Series:
    if attribute.kind in NUMERIC:
        with suppress(ValueError):  # most columns are plain numbers, which convert at once
            raw = raw.astype(float)
        if raw.dtype == object:
            raw = raw.map({cell: _unquote(cell) for cell in raw.unique()})
        return type_column(raw, na_values, mark="", numeric=True)

    def is_gap(text: str) -> bool:
        return bool(na_values) and (
            text in na_values or as_numbers([text]) in as_numbers(na_values)
        )

    # Each distinct cell is converted once. A quoted '?' is text.
    codes, distinct = pd.factorize(raw.to_numpy())
    texts = [None if c.strip() == "?" or is_gap(_unquote(c)) else _unquote(c) for c in distinct]
    if attribute.kind == "nominal":
        levels = [v for v in dict.fromkeys(map(_unquote, attribute.levels)) if not is_gap(v)]
        values = pd.Categorical([text if text in levels else None for text in texts], levels)
        problem = "is not a declared level"
    elif attribute.kind == "date":
        values = _parse_dates(texts, attribute.date_format)
        problem = f"is not a date of the form {attribute.date_format or 'ISO 8601'}"
    else:
        return pd.Series(np.array(texts, dtype=object)[codes], raw.index, dtype=object)
    if (wrong := pd.isna(values) & pd.notna(texts)).any():
        raise cell_error(raw, wrong[codes], problem)
    return pd.Series(values[codes], raw.index)


def _parse_dates(texts: list[str | None], java_format: str) -> pd.DatetimeIndex:
    pattern = re.sub(r"'(.*?)'|(\w)\2*", lambda m: m[1] or DATE_CODES.get(m[0], m[0]), java_format)
    zoned = "%z" in pattern.lower()
    return pd.to_datetime(texts, format=pattern or "ISO8601", errors="coerce", utc=zoned)
