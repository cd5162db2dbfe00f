"""One look per solver, initialiser and objective, in every plot."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

Pair = tuple[str, str | None]  # a solver and an initialiser


class Key(NamedTuple):
    """What tells one curve from the others."""

    solver: str
    initializer: str | None
    on: str  # the objective, as a legend calls it


# Okabe and Ito's colours, then Paul Tol's: both sets stay apart for colour-blind readers.
_COLOURS = {
    "newton": "#0072B2",
    "damped_newton": "#009E73",
    "lm": "#D55E00",
    "exact": "#000000",
    "cubic": "#CC79A7",
    "lls": "#999933",
    "nearest": "#888888",
}
SPARE_COLOURS = ("#882255", "#332288", "#E69F00", "#56B4E9", "#DDCC77", "#44AA99", "#AA4499")
_LINES: dict[str, tuple[Any, str]] = {
    "t_mean": ("-", "o"),
    "delta_pm": ("--", "s"),
    "delta_pm2": ("-.", "D"),
    "random": (":", "x"),
    "lls": ((0, (4, 1, 1, 1, 1, 1)), "^"),
}
_SPARE_LINES = (
    ((0, (8, 2)), "v"),
    ((0, (2, 3)), "P"),
    ((0, (8, 1, 2, 1)), "*"),
    ((0, (1, 4)), "<"),
)
_OBJECTIVE_MARKERS = "o^sDvP*X<>"
LEGEND: dict[str, Any] = {"fontsize": "small", "handlelength": 3.5}
_N_COLOURS, _N_LINES = len(_COLOURS), len(_LINES)


def colour(solver: str) -> str:
    """A user's solver keeps the first spare colour that it is given."""
    spare = SPARE_COLOURS[(len(_COLOURS) - _N_COLOURS) % len(SPARE_COLOURS)]
    return _COLOURS.setdefault(solver, spare)


def look(solver: str, initializer: str | None, marker: bool = False) -> dict[str, Any]:
    """Line properties: the colour tells the solver, and the dashes and marker the initialiser."""
    spare = _SPARE_LINES[(len(_LINES) - _N_LINES) % len(_SPARE_LINES)]
    dashes, shape = _LINES.setdefault(initializer or "t_mean", spare)
    marks = {"marker": shape, "markersize": 4} if marker else {}
    return {"color": colour(solver), "linestyle": dashes, **marks}


def looks(pairs: Iterable[Pair], marker: bool = False) -> dict[Pair, dict[str, Any]]:
    """The `look` of each pairing in one plot. With only one initialiser, all lines are solid."""
    unique = list(dict.fromkeys(pairs))
    several = len({start for _, start in unique if start}) > 1
    return {(s, i): look(s, i if several else None, marker) for s, i in unique}


def as_text(text: object) -> str:
    """Keep matplotlib from reading a name as mathematics, or hiding one that starts with _."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def legend_lines(pairs: Iterable[Pair], marker: bool = False) -> list[Line2D]:
    """An entry per pairing if they are few, else one per solver and one per initialiser."""
    unique = looks(pairs, marker)
    solvers = dict.fromkeys(solver for solver, _ in unique)
    starts = dict.fromkeys(start for _, start in unique if start)
    if len(unique) <= len(solvers) + len(starts):
        entries = [(_pairing(s, i), unique[s, i]) for s, i in unique]
    else:
        entries = [(s, {"color": colour(s), "linewidth": 4}) for s in solvers]
        entries += [(f"from {i}", look("exact", i, marker) | {"color": "0.3"}) for i in starts]
    return _in_legend(entries)


def keyed_looks(keys: Iterable[Key]) -> tuple[dict[Key, dict[str, Any]], list[Line2D]]:
    """The `looks` and the legend, where a marker tells the objective if there are several."""
    unique = list(dict.fromkeys(keys))
    pairs = looks((key.solver, key.initializer) for key in unique)
    objectives = list(dict.fromkeys(key.on for key in unique))
    marks: dict[str, dict[str, Any]] = {
        name: {"marker": shape, "mfc": "white", "markevery": 0.12} if len(objectives) > 1 else {}
        for name, shape in zip(objectives, cycle(_OBJECTIVE_MARKERS))
    }
    styles = {key: pairs[key.solver, key.initializer] | marks[key.on] for key in unique}
    legend = legend_lines(pairs)
    if objectives == ["J"]:
        return styles, legend
    if len(unique) <= len(legend) + len(objectives):
        entries = [(f"{_pairing(k.solver, k.initializer)} on {k.on}", styles[k]) for k in unique]
        return styles, _in_legend(entries)
    no_line = {"color": "0.3", "linestyle": ""}
    return styles, legend + _in_legend((f"on {name}", no_line | marks[name]) for name in objectives)


def _pairing(solver: str, initializer: str | None) -> str:
    return f"{solver} from {initializer}" if initializer else solver


def _in_legend(entries: Iterable[tuple[str, dict[str, Any]]]) -> list[Line2D]:
    lines = [Line2D([], [], label=as_text(label), **style) for label, style in entries]
    for line in lines:
        line.set_markevery(None)
    return lines


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7, 4.8), layout="constrained")[1]
    return ax
