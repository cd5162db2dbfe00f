"""The limit on a table's size. A small file can describe a table that no machine holds."""

from ..runtime.memory import require

MAX_CELLS = 250_000_000
COPIES = 3  # as parsed, as a table and as X


def check_size(n_rows: int, n_columns: int, what: str = "the table") -> None:
    size = f"{n_rows:,} rows x {n_columns:,} columns"
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"{what} has {size}, which is over the limit of {MAX_CELLS:,} cells; "
            "use fewer rows or columns"
        )
    require(COPIES * n_rows * n_columns, f"{what}, with {size},", "Use fewer rows or columns.")
