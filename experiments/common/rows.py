"""Which rows of a data set are for training, and which for testing."""

from dataclasses import dataclass, field

import numpy as np

from experiments.common.cli import Parser, count
from mlm_numba.datasets import Dataset

REST = "rest"


@dataclass(frozen=True)
class Sizes:
    train_rows: int | str | None = None  # at most so many, or REST
    test_rows: int | None = None
    first_test_row: dict[str, int] = field(default_factory=dict)  # of sets that end in a test file

    def divide(self, data: Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The training and the test rows, both shuffled. A row without a target is in neither."""
        rows = rng.permutation(np.flatnonzero(~np.isnan(data.Y).all(axis=1)))
        most = self.train_rows if isinstance(self.train_rows, int) else len(rows)
        if data.name in self.first_test_row:
            is_test = rows >= self.first_test_row[data.name]
            train, test = rows[~is_test][:most], rows[is_test]
        elif self.train_rows != REST:
            train, test = np.split(rows, [min(2 * len(rows) // 3, most)])
        elif self.test_rows:
            train, test = rows[: -self.test_rows], rows[-self.test_rows :]
        else:
            raise ValueError(f"--train-rows {REST} needs --test-rows.")
        if len(train) < 2 or not len(test):
            raise ValueError(
                f"{data.name} would have {len(train):,} rows for training and {len(test):,} for "
                "testing, but a split needs at least 2 and 1."
            )
        return train, test[: self.test_rows]


def add_sizes(parser: Parser) -> None:
    parser.add_argument(
        "--train-rows",
        type=lambda text: text if text == REST else count(text),
        metavar="COUNT",
        help=f"train on two thirds of the rows, but at most so many; {REST}: all but --test-rows",
    )
    parser.add_argument(
        "--test-rows", type=count, metavar="COUNT", help="test on at most so many other rows"
    )
