"""Tables and figures, in which the user's names stay text."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mlm_numba.plots.style import LEGEND, wrapped
from mlm_numba.runtime.files import write_whole

VARIANT = ["dataset", "distance", "selector", "missing_rate"]
FORMATS = ("png", "pdf", "svg")


def file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text)[:60]


def write_text(path: Path, text: str) -> None:
    """As UTF-8. A file name in another encoding leaves characters in the text that need escapes."""
    write_whole(path, text.encode("utf-8", "backslashreplace"))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""

    def inert(value: Any) -> Any:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
        )

    texts = {
        name: table[name].map(inert) for name in table.select_dtypes(exclude=["number", "bool"])
    }
    write_text(path, table.assign(**texts).to_csv(index=False))


def variant_columns(table: pd.DataFrame) -> list[str]:
    """The data set, the settings that differ between rows, and the objective unless it is J."""
    differ = [name for name in VARIANT if name == "dataset" or table[name].nunique() > 1]
    only_j = "objective" not in table or (table["objective"] == "squared").all()
    return differ if only_j else [*differ, "objective"]


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format, na_rep='-')}")


def panels(table: pd.DataFrame, by: list[str]) -> list[tuple[str, pd.DataFrame]]:
    """The rows of each panel, with its title."""
    if not by:
        return [("", table)]
    return [
        (
            ", ".join(
                str(v) if k == "dataset" else f"{k} {v}" for k, v in zip(by, key, strict=True)
            ),
            rows,
        )
        for key, rows in table.groupby(by, sort=False)
    ]


def save_figure(figure: Figure, path: Path, formats: Sequence[str] = (), **options: Any) -> None:
    """As `path` says, and in each further format."""
    for kind in dict.fromkeys([path.suffix[1:], *formats]):
        image = io.BytesIO()
        with rc_context({"pdf.fonttype": 42}):  # publishers refuse the default, Type 3
            figure.savefig(image, format=kind, dpi=100, **options)
        write_whole(path.with_suffix(f".{kind}"), image.getvalue())


def save_grid(
    path: Path,
    groups: list[tuple[str, pd.DataFrame]],
    drawings: Iterable[Callable[[pd.DataFrame, Axes], object]],
    formats: Sequence[str] = (),
) -> None:
    """Each drawing of each group of rows, above a legend of the labelled lines."""
    drawings = list(drawings)
    count = len(groups) * len(drawings)
    width = 2 if len(drawings) == 2 or count == 4 else min(count, 3)
    height = -(-count // width)
    figure = Figure(figsize=(max(4.3 * width, 7.5), 3.3 * height + 1), layout="constrained")
    found: dict[str, Any] = {}
    for place in range(count):
        (title, rows), draw = groups[place // len(drawings)], drawings[place % len(drawings)]
        ax = figure.add_subplot(height, width, place + 1)
        draw(rows, ax)
        ax.set_title(wrapped(title + ax.get_title(), 42), fontsize="medium")
        ax.grid(alpha=0.25)
        found |= dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
        if ax.legend_ is not None:
            ax.legend_.remove()
    figure.legend(
        handles=list(found.values()),
        loc="outside lower center",
        ncols=2 * width,
        frameon=False,
        **LEGEND,
    )
    save_figure(figure, path, formats, bbox_inches="tight")  # a long legend widens the image


def plot_by_share(rows: pd.DataFrame, ax: Axes, column: str, **style: Any) -> None:
    """The mean over splits against the share of references."""
    means = rows.groupby("share")[column].mean()
    ax.plot(100 * means.index, means, **style)
    ax.set_xlabel("references, % of the training rows")


def new_file(folder: Path | None, command: str) -> Path:
    """A CSV file's path that no earlier run has taken."""
    folder = folder or Path("results")
    folder.mkdir(parents=True, exist_ok=True)
    path, number = folder / f"{command}.csv", 1
    while path.exists():
        number += 1
        path = folder / f"{command}-{number}.csv"
    return path
