"""From a table to arrays: which columns are used, and how."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .arrays import encoded_names, to_array, widths
from .cells import as_text
from .columns import as_input, find_levels, numbers_if_possible, unfit_input, unfit_target
from .files import read_file
from .schema import Levels, Schema, some


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs `X` (N, M) and targets `Y` (N, L), both float64 with NaN for gaps."""

    name: str
    X: np.ndarray = field(repr=False)
    Y: np.ndarray = field(repr=False)
    input_names: list[str]
    target_names: list[str]
    input_sources: np.ndarray = field(repr=False)  # (M,); one-hot columns share a number
    left_out: dict[str, str] = field(default_factory=dict)  # column name -> reason
    notes: list[str] = field(default_factory=list)  # the other choices made in reading
    schema: Schema | None = field(default=None, repr=False)
    # By column of the table. A nominal target in digits is one column of Y, and has no levels.
    target_levels: Levels = field(default_factory=dict, repr=False)
    nominal_targets: list[str] = field(default_factory=list, repr=False)  # text, or declared so

    def encode(self, rows: str | os.PathLike[str] | pd.DataFrame) -> np.ndarray:
        """New rows, from a file or a pandas or polars DataFrame, in the columns of `X`.

        Columns are matched by name, or by position where there is no header; the targets and any
        other columns are ignored. A level that `X` has no column for is a gap.
        """
        if self.schema is None:
            raise ValueError(f"{self.name} has no record of its columns; read it with load_dataset")
        if isinstance(rows, str | os.PathLike):
            table = read_file(rows, self.schema.na_values, self.schema)
        else:
            table = _from_frame(rows, self.schema)
        return to_array(table, self.schema.inputs)

    def summary(self) -> str:
        """What was read, and every choice made on the way."""
        lines = [
            f"{self.name}: {_count(len(self.X), 'row')}, {_count(self.X.shape[1], 'input')}, "
            f"{_count(self.Y.shape[1], 'target')} ({some(self.target_names)})",
            f"Missing cells: {np.isnan(self.X).sum():,} in the inputs, "
            f"{np.isnan(self.Y).sum():,} in the targets",
            *self.notes,
        ]
        if self.left_out:
            lines.append("Left out: " + ", ".join(f"{k} ({v})" for k, v in self.left_out.items()))
        return "\n".join(lines)


def make_dataset(
    name: str, table: pd.DataFrame, targets: Sequence[str], na_values: list[str], notes: list[str]
) -> Dataset:
    origin, table.attrs = table.attrs, {}  # pandas would copy them for every column
    declared = {label: c.cat.categories for label, c in table.items() if c.dtype == "category"}
    outputs = {label: numbers_if_possible(table[label]) for label in targets}
    for label, column in outputs.items():
        if unfit := unfit_target(column):
            raise ValueError(
                f"{name}: column {label!r} ({unfit}) cannot be a target; "
                "choose others with --targets"
            )
    others = {label: as_input(column) for label, column in table.items() if label not in outputs}
    left_out = {
        k: why for k, column in others.items() if (why := unfit_input(column, k in declared))
    }
    inputs = {label: column for label, column in others.items() if label not in left_out}
    if not inputs:
        reasons = "".join(f"; {label!r} is left out ({why})" for label, why in left_out.items())
        raise ValueError(f"{name}: no column is left as an input{reasons}")
    x_levels = {label: find_levels(column) for label, column in inputs.items()}
    y_levels = {label: find_levels(column) for label, column in outputs.items()}
    return Dataset(
        name,
        X=to_array(pd.DataFrame(inputs, copy=False), x_levels),
        Y=to_array(pd.DataFrame(outputs, copy=False), y_levels),
        input_names=encoded_names(x_levels),
        target_names=encoded_names(y_levels),
        input_sources=np.repeat(np.arange(len(inputs)), widths(x_levels)),
        left_out=left_out,
        notes=notes + _notes(x_levels, y_levels, declared),
        schema=Schema(
            list(table.columns),
            list(targets),
            x_levels,
            na_values,
            has_header=origin.get("has_header", True),
            marks=origin.get("marks", {}),
        ),
        target_levels=y_levels,
        nominal_targets=[k for k, levels in y_levels.items() if levels or k in declared],
    )


def _notes(inputs: Levels, targets: Levels, declared: dict[str, pd.Index]) -> list[str]:
    notes = []
    for role, group in (("inputs", inputs), ("targets", targets)):
        nominal = [f"{k} ({_count(len(v), 'level')})" for k, v in group.items() if v is not None]
        if nominal:
            notes.append(f"One-hot encoded {role}: {', '.join(nominal)}")
    digits = [k for k, levels in targets.items() if levels is None and k in declared]
    if digits:
        classes = [f"{k} ({len(declared[k])} classes)" for k in digits]
        notes.append(f"Nominal targets whose classes are read as numbers: {some(classes)}")
    return notes


def _from_frame(frame: Any, schema: Schema) -> pd.DataFrame:
    if not hasattr(frame, "columns"):
        raise TypeError(f"expected a file's path or a DataFrame, not {type(frame).__name__}")
    if not isinstance(frame, pd.DataFrame):  # polars' own conversion would need pyarrow
        frame = pd.DataFrame({name: frame[name].to_list() for name in frame.columns})
    header = [as_text(label) for label in frame.columns]
    if list(frame.columns) == list(range(len(header))) and not schema.count_names(header, True):
        header = []  # pandas' numbers for columns that have no names
    positions = schema.locate(header, frame.shape[1])
    frame = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    for name, j in positions.items():
        if schema.inputs[name] is None and pd.api.types.infer_dtype(frame[j]) == "boolean":
            frame[j] = frame[j].astype("boolean").astype(float)  # among numbers, true is 1
    return schema.select(frame, positions, "")


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
