"""What a training table leaves behind, so that new rows are read as its own were."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from .cells import NUMBER_GAPS, is_number, reject_sheet_errors, type_column

Levels = dict[str, list[str] | None]  # by column; None for a column of numbers


@dataclass(frozen=True)
class Schema:
    names: list[str]  # every column of the training table, in order
    targets: list[str]
    inputs: Levels
    na_values: list[str]
    has_header: bool
    marks: dict[str, str]  # the decimal mark, under the separator that it was seen with

    @cached_property
    def _by_case(self) -> dict[str, str]:
        counts = Counter(name.casefold() for name in self.names)
        return {name.casefold(): name for name in self.names if counts[name.casefold()] == 1}

    def respell(self, header: Collection[str]) -> list[str]:
        """Names in the training table's letter case, where that leaves no doubt."""
        given = set(header)
        known = [self._by_case.get(name.casefold(), name) for name in header]
        return [old if new in given else new for old, new in zip(header, known, strict=True)]

    def by_position(self, width: int) -> list[str]:
        """The names for so many unnamed columns, or none if the number does not fit."""
        targets = set(self.targets)
        choices = self.names, [n for n in self.names if n not in targets], list(self.inputs)
        return next((names for names in choices if len(names) == width), [])

    def count_names(self, row: Sequence[str], numbers: bool = False) -> int:
        """How many of the columns a row names. A cell that could be data does not count."""
        cells = {cell.removeprefix("# ") for cell in row}
        found = set(self.respell(cells)).intersection(self.names)
        if numbers and 2 * len(found.intersection(self.inputs)) > len(self.inputs):
            return len(found)
        if found and not found.issuperset(self.inputs):
            cells = cells.difference(*filter(None, self.inputs.values()))
            found.intersection_update(self.respell(cells))
        return sum(not is_number(name) for name in found)

    def could_be_data(self, row: Sequence[str]) -> bool:
        """Whether a row has a known level, or numbers where they belong."""
        cells = dict(zip(self.by_position(len(row)), row, strict=False))
        gaps = NUMBER_GAPS | {value.lower() for value in self.na_values}
        filled = [(self.inputs[n], cells[n]) for n in self.inputs if n in cells]
        filled = [(levels, cell) for levels, cell in filled if cell.lower() not in gaps]
        numeric = [cell for levels, cell in filled if levels is None]
        has_level = any(cell in (levels or ()) for levels, cell in filled)
        return has_level or (bool(numeric) and all(map(is_number, numeric)))

    def locate(self, header: Sequence[str], width: int) -> dict[str, int]:
        """The position of each input among `width` columns, whose `header` may be empty."""
        if not header or not (self.has_header or self.count_names(header)):
            header = self.by_position(width)
        if not header:
            raise ValueError(
                f"its {width} column(s) can only be matched by position, but the training table "
                f"has {len(self.names)}, of which {len(self.inputs)} are the inputs "
                f"{some(self.inputs)}"
            )
        found: dict[str, int] = {}
        for j, name in enumerate(self.respell(header)):
            if name in self.inputs and found.setdefault(name, j) != j:
                raise ValueError(f"two columns are named {name!r}; keep one of them")
        if missing := [repr(name) for name in self.inputs if name not in found]:
            raise ValueError(
                f"the input column(s) {some(missing)} are missing; "
                f"the columns here are {some(list(map(repr, header)))}"
            )
        return {name: found[name] for name in self.inputs}

    def select(self, body: pd.DataFrame, positions: dict[str, int], mark: str) -> pd.DataFrame:
        """The inputs among raw cells. Levels stay as written, whatever they look like."""
        columns = {}
        for name, j in positions.items():
            cells = body.iloc[:, j].rename(name)
            if self.inputs[name] is None:
                cells = type_column(cells, self.na_values, mark, numeric=True)
            else:
                reject_sheet_errors(cells)
            columns[name] = cells
        return pd.DataFrame(columns, copy=False)


def some(names: Collection[str]) -> str:
    names = list(names)
    return ", ".join(names if len(names) <= 6 else [*names[:3], "...", names[-1]])
