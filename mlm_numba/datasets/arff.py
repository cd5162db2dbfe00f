"""Weka's ARFF, with dense or sparse rows."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cells import cell_error, listed, tidy, type_column
from .schema import Schema
from .size import check_size

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)", re.IGNORECASE)
BEFORE_COMMENT = re.compile(rf"(?:{QUOTED}|(?<=\w)%(?=,|$)|[^%])*")
FIELD = re.compile(rf"(?:^|,)(\s*(?:\d+\s+)?(?:{QUOTED})\s*(?=,|$)|[^,]*)")
TOKEN = re.compile(rf"(?:{QUOTED})(?![^\s,])|[^\s,]+")
NUMERIC = ("numeric", "real", "integer")
DATE_CODES = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
DATE_CODES |= {"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "mm": "%M", "ss": "%S"}
DATE_CODES |= {"SSS": "%f", "a": "%p", "EEE": "%a", "Z": "%z", "XXX": "%z", "z": "%Z"}

Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    name: str
    kind: str  # one of NUMERIC, "nominal", "string" or "date"
    declared: str  # a nominal attribute's levels, as written between the braces
    date_format: str


class Rows(NamedTuple):
    numbers: np.ndarray  # of each row in the file
    dense_at: np.ndarray  # which rows are dense
    dense: np.ndarray  # their cells
    sparse: list[dict[int, str]]  # for each attribute, the cells of the other rows


def read_arff(path: Path, na_values: Collection[str], schema: Schema | None) -> pd.DataFrame:
    lines = _lines(path)
    attributes = _read_header(lines)
    check_size(sum(1 for _ in lines), len(attributes))
    _read_header(lines := _lines(path))
    rows = _read_rows(lines, len(attributes))
    names = [attribute.name for attribute in attributes]
    wanted = schema.locate(names, len(names)) if schema else {n: j for j, n in enumerate(names)}
    columns = {name: _column(rows, j, attributes[j], na_values) for name, j in wanted.items()}
    table = pd.DataFrame(columns, copy=False)
    return schema.select(table, {n: j for j, n in enumerate(wanted)}, "") if schema else table


def _lines(path: Path) -> Lines:
    with path.open(encoding="utf-8-sig") as file:
        yield from ((r, line) for r, line in enumerate(map(_without_comment, file), 1) if line)


def _without_comment(line: str) -> str:
    match = BEFORE_COMMENT.match(line) if "%" in line else None
    return (match[0] if match else line).strip()


def _split(text: str) -> list[str]:
    return FIELD.findall(text) if "'" in text or '"' in text else text.split(",")


def _tokens(text: str) -> list[str]:
    """The values as Weka sees them, for which a comma is white space."""
    return TOKEN.findall(text) if "'" in text or '"' in text else text.replace(",", " ").split()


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
        name, kind, declared = _unquote(match[1]), match[2].lower(), ""
        if kind.startswith("{"):
            kind, declared = "nominal", match[2][1:-1]
        elif kind not in (*NUMERIC, "string", "date"):
            raise ValueError(f"row {r}: {name!r} has the unsupported type {kind!r}")
        if name in attributes:
            raise ValueError(f"row {r}: two attributes are named {name!r}")
        attributes[name] = Attribute(name, kind, declared, _unquote(match[3]))
    raise ValueError("there is no @data line; the file is empty, cut short or not ARFF")


def _read_rows(lines: Lines, width: int) -> Rows:
    numbers, dense_at, dense = [], [], []
    sparse: list[dict[int, str]] = [{} for _ in range(width)]
    for i, (r, line) in enumerate(lines):
        numbers.append(r)
        if line.startswith("{") and line.endswith("}"):
            for j, cell in _sparse_row(r, line[1:-1], width):
                sparse[j][i] = cell
        else:
            dense_at.append(i)
            dense.append(_dense_row(r, line, width))
    if not numbers:
        raise ValueError("there are no rows of data below @data")
    cells = np.array(dense, dtype=object).reshape(-1, width)
    return Rows(np.array(numbers), np.array(dense_at, dtype=int), cells, sparse)


def _dense_row(r: int, line: str, width: int) -> list[str]:
    if len(row := _tokens(line)) == width:
        return row
    # Other programs write empty cells, and leave values with spaces unquoted.
    if len(fields := _split(line.removesuffix(","))) == width:
        return fields
    raise ValueError(f"row {r} has {len(row)} value(s) but there are {width} attributes")


def _sparse_row(r: int, text: str, width: int) -> Iterator[tuple[int, str]]:
    tokens = _tokens(text)
    if len(tokens) % 2 == 0 and all(map(str.isdecimal, tokens[::2])):
        entries = [f"{j} {cell}" for j, cell in zip(tokens[::2], tokens[1::2], strict=True)]
    else:
        entries = [entry for entry in _split(text) if entry.strip()]
    for entry in entries:
        match = re.fullmatch(r"\s*(\d+)\s+([^{}]+|['\"].+)", entry)
        if not match or int(match[1]) >= width:
            raise ValueError(f"row {r}: {entry!r} is not an attribute's index and a value")
        yield int(match[1]), match[2]


def _column(rows: Rows, j: int, attribute: Attribute, na_values: Collection[str]) -> pd.Series:
    """Only the cells that are written are converted, and one for all that sparse rows omit."""
    at = np.append(rows.dense_at, np.array(list(rows.sparse[j]), dtype=int))
    cells = [*rows.dense[:, j], *rows.sparse[j].values()]
    levels = _levels(attribute.declared, cells) if attribute.kind == "nominal" else []
    source = np.full(len(rows.numbers), len(cells))
    source[at] = np.arange(len(cells))
    if len(cells) < len(source):
        at = np.append(at, source.argmax())
        cells.append(levels[0] if levels else "0" if attribute.kind in NUMERIC else "?")
    raw = pd.Series(cells, rows.numbers[at], dtype=object, name=attribute.name)
    column = _convert(raw, attribute, levels, na_values)
    return pd.Series(column.array[source], rows.numbers, dtype=column.dtype, copy=False)


def _levels(declared: str, cells: list[str]) -> list[str]:
    """The levels as Weka reads them, unless the file shows that some hold unquoted spaces."""
    tokens = _tokens(declared)
    fields = [field.strip() for field in _split(declared) if field.strip()]
    spaced = {_unquote(field) for field in set(fields) - set(tokens)}
    if spaced and (len(set(tokens)) < len(tokens) or spaced & set(map(_unquote, set(cells)))):
        return fields
    return tokens


def _convert(
    raw: pd.Series, attribute: Attribute, levels: list[str], na_values: Collection[str]
) -> pd.Series:
    if attribute.kind in NUMERIC:
        with suppress(ValueError):  # most columns are plain numbers, which convert at once
            raw = raw.astype(float)
        if raw.dtype == object:
            raw = raw.map({cell: _unquote(cell) for cell in raw.unique()})
        return type_column(raw, na_values, mark="", numeric=True)

    # Each distinct cell is converted once. A quoted '?' is text.
    codes, distinct = pd.factorize(raw.to_numpy())
    gaps = listed([_unquote(cell) for cell in distinct], na_values)
    texts = [
        None if is_gap or cell.strip() == "?" else _unquote(cell)
        for cell, is_gap in zip(distinct, gaps, strict=True)
    ]
    if attribute.kind == "nominal":
        names = list(dict.fromkeys(map(_unquote, levels)))
        kept = pd.Index(names)[~listed(names, na_values)]
        values = pd.Categorical([text if text in kept else None for text in texts], kept)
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
