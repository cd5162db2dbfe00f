"""Axes, small multiples, and titles and legends that fit."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from mlm_numba.plots.style import LEGEND, Key, keyed_looks, pairing, wrapped

MOST_CURVES = 8  # in one plot, before it is split
LETTER = 0.07  # inches, of small text
_TITLES: dict[str, Callable[[Key], str]] = {
    "initializer": lambda key: f"from {key.initializer}" if key.initializer else "no start",
    "solver": lambda key: key.solver,
    "objective": lambda key: f"on {key.on}",
    "pairing": lambda key: pairing(key.solver, key.initializer),
}


class Panels:
    """The axes of one plot, with the curves that each shows and one look for every curve."""

    def __init__(self, keys: Iterable[Key], ax: Axes | None, by: str | None) -> None:
        unique = list(dict.fromkeys(keys))
        check_choice("panels", by, ["auto", *_TITLES, None])
        if by == "auto":
            by = _least_crowded(unique) if ax is None and len(unique) > MOST_CURVES else None
        if by is not None and ax is not None:
            raise ValueError(f"panels={by!r} makes a figure of its own, so give no ax.")
        self.styles, self.handles = keyed_looks(unique)
        if by is None or not unique:
            self.axes = [axes(ax)]
            self.of = dict.fromkeys(unique, self.axes[0])
            return
        titled = _grid(list(dict.fromkeys(map(_TITLES[by], unique))))
        self.axes = list(titled.values())
        self.of = {key: titled[_TITLES[by](key)] for key in unique}
        if by == "initializer":  # the titles tell them, so the lines can be solid
            plain, self.handles = keyed_looks(key._replace(initializer=None) for key in unique)
            self.styles = {key: plain[key._replace(initializer=None)] for key in unique}

    def company(self, key: Key) -> int:
        """How many curves its panel has."""
        return list(self.of.values()).count(self.of[key])

    def finish(self, xlabel: str, ylabel: str, notes: list[str], entries: Sequence = ()) -> Axes:
        first, handles = self.axes[0], [*self.handles, *entries]
        for ax in self.axes:
            ax.grid(alpha=0.2)
            ax.set_xlabel(wrapped_to_fit(xlabel, 0.95 * _width(ax)))
            if ax is first or ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
                ax.set_ylabel(wrapped_to_fit(ylabel, 0.8 * ax.bbox.height / ax.figure.dpi))
        if len(self.axes) == 1:
            add_legend(first, handles, notes)
        else:
            width = 0.9 * first.figure.bbox.width / first.figure.dpi
            first.figure.legend(loc="outside lower center", **_legend(handles, notes, width))
        return first


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in (choices := list(choices)):
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, got {value!r}.")


def axes(ax: Axes | None, size: tuple[float, float] = (7, 5.6)) -> Axes:
    return _figure(size).add_subplot() if ax is None else ax


def wrapped_to_fit(text: str, inches: float) -> str:
    return wrapped(text, max(int(inches / LETTER), 12))


def set_title(ax: Axes, text: str) -> None:
    ax.set_title(wrapped_to_fit(text, 0.8 * _width(ax)), fontsize="medium")


def add_legend(ax: Axes, handles: list[Any], notes: list[str]) -> None:
    """Below the axes; or inside them, in a figure that would not make room there."""
    settings = _legend(handles, notes, _width(ax))
    if ax.figure.figure.get_layout_engine() is None:
        ax.legend(loc="best", **settings | {"frameon": True})
        return
    drop = 0.45 + 0.17 * ax.get_xlabel().count("\n")
    below = ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, **settings)


def _legend(handles: list[Any], notes: list[str], width: float) -> dict[str, Any]:
    handle = 0.75  # inches, with the space between columns
    labels = [
        wrapped_to_fit(each.get_label().replace(r"\$", "$"), width - handle) for each in handles
    ]
    longest = max((len(line) for label in labels for line in label.splitlines()), default=0)
    return LEGEND | {
        "handles": handles,
        "labels": labels,
        "ncols": max(int(width / (handle + LETTER * longest)), 1),
        "title": "\n".join(wrapped_to_fit(note, width) for note in notes) or None,
        "title_fontsize": "small",
        "frameon": False,
    }


def _width(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def _figure(size: tuple[float, float]) -> Figure:
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained")


def _grid(titles: list[str]) -> dict[str, Axes]:
    n_columns = 2 if len(titles) == 4 else min(len(titles), 3 if len(titles) <= 12 else 5)
    n_rows = -(-len(titles) // n_columns)
    figure = _figure((max(3.8 * n_columns, 7), 3 * n_rows + 1.5))
    titled: dict[str, Axes] = {}
    for place, title in enumerate(titles, 1):
        first = titled.get(titles[0])
        titled[title] = figure.add_subplot(n_rows, n_columns, place, sharex=first, sharey=first)
        set_title(titled[title], title)
    return titled


def _least_crowded(keys: list[Key]) -> str | None:
    """Colours are easier to tell apart than dashes, so the solvers stay together."""
    if len({key.initializer for key in keys if key.initializer}) > 1:
        return "initializer"
    return "objective" if len({key.on for key in keys}) > 1 else None
