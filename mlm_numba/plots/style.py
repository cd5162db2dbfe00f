"""One look per solver, initialiser and objective, in every plot."""

import textwrap
from collections.abc import Iterable
from colorsys import hsv_to_rgb
from hashlib import sha256
from itertools import cycle
from typing import Any, NamedTuple

from matplotlib.colors import to_hex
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
    "bfgs": "#E69F00",
    "dogleg": "#56B4E9",
    "exact": "#000000",
    "cubic": "#CC79A7",
    "lls": "#999933",
    "nearest": "#888888",
    "best_known": "#444444",
}
SPARE_COLOURS = (
    *("#882255", "#332288", "#7CC420", "#E7298A", "#7B4A12", "#9B4DE0", "#1B5E20"),
    *("#FF8FA3", "#B00016", "#20D5C2", "#2F3DFF", "#C9A77C", "#B5A2F2"),
)
_LINES: dict[str, tuple[Any, str]] = {
    "t_mean": ("-", "o"),
    "delta_pm": ("--", "s"),
    "delta_pm2": ("-.", "D"),
    "random": (":", "x"),
    "lls": ((0, (4, 1, 1, 1, 1, 1)), "^"),
    "extreme": ((0, (8, 2)), "v"),
    "weighted_j": ((0, (2, 3)), "P"),
    "start": ((0, (8, 1, 2, 1)), "*"),
}
_SPARE_LINES = (
    ((0, (1, 4)), "<"),
    ((0, (5, 5)), ">"),
    ((0, (3, 1, 3, 4)), "p"),
    ((0, (1, 1, 1, 4)), "h"),
    ((0, (12, 1)), "X"),
    ((0, (6, 3, 1, 3)), "d"),
    ((0, (1, 1, 1, 1, 1, 4)), "+"),
)
_OBJECTIVE_MARKERS = "o^sDvP*X<>"
LEGEND: dict[str, Any] = {"fontsize": "small", "handlelength": 3.5}


def _spare_places(names: Iterable[str], n_places: int) -> dict[str, int]:
    """Each name's own place, which only the name decides, or the next free one if two clash."""
    places: dict[str, int] = {}
    for name in sorted(set(names), key=lambda name: (len(name), name)):
        # Python's own hash changes from one process to the next.
        place = int.from_bytes(sha256(name.encode()).digest()[:4])
        while place % n_places in places.values() and len(places) < n_places:
            place += 1
        places[name] = place % n_places if len(places) < n_places else len(places)
    return places


def colours(solvers: Iterable[str]) -> dict[str, str]:
    """A different one for each solver of a figure, in whatever order they come."""
    places = _spare_places(set(solvers) - set(_COLOURS), len(SPARE_COLOURS))
    return _COLOURS | {name: _spare_colour(place) for name, place in places.items()}


def _spare_colour(place: int) -> str:
    if place < len(SPARE_COLOURS):
        return SPARE_COLOURS[place]
    return to_hex(hsv_to_rgb(0.618034 * place % 1, 0.55, 0.7))  # golden steps never repeat a hue


def _lines(initializers: Iterable[str]) -> dict[str, tuple[Any, str]]:
    places = _spare_places(set(initializers) - set(_LINES), len(_SPARE_LINES))
    return _LINES | {
        name: _SPARE_LINES[place] if place < len(_SPARE_LINES) else ((0, (place, 3)), ".")
        for name, place in places.items()
    }


def colour(solver: str) -> str:
    return colours([solver])[solver]


def look(solver: str, initializer: str | None, marker: bool = False) -> dict[str, Any]:
    """Line properties: the colour tells the solver, and the dashes and marker the initialiser."""
    start = initializer or "t_mean"
    return _look(colour(solver), _lines([start])[start], marker)


def _look(shade: str, line: tuple[Any, str], marker: bool) -> dict[str, Any]:
    marks = {"marker": line[1], "markersize": 4} if marker else {}
    return {"color": shade, "linestyle": line[0], **marks}


def looks(pairs: Iterable[Pair]) -> dict[Pair, dict[str, Any]]:
    """The `look` of each pairing in one plot. With only one initialiser, all lines are solid."""
    unique = list(dict.fromkeys(pairs))
    starts = {start for _, start in unique if start}
    shades, lines = colours(solver for solver, _ in unique), _lines(starts)
    return {
        (s, i): _look(shades[s], lines[i if i and len(starts) > 1 else "t_mean"], marker=False)
        for s, i in unique
    }


def as_text(text: object) -> str:
    """Keep matplotlib from reading a name as mathematics, or hiding one that starts with _."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def wrapped(text: str, width: int) -> str:
    """`as_text` in lines of `width` characters. A name too long for one breaks at underscores."""
    # textwrap breaks at white space, so a tab after an underscore lets it break there too.
    words = (word.replace("_", "_\t") if len(word) > width else word for word in text.split())
    lines = textwrap.wrap(" ".join(words), width, expand_tabs=False, replace_whitespace=False)
    return as_text("\n".join(lines).replace("\t", ""))


def legend_lines(pairs: Iterable[Pair]) -> list[Line2D]:
    """An entry per pairing if they are few, else one per solver and one per initialiser."""
    unique = looks(pairs)
    solvers = {solver: style for (solver, _), style in unique.items()}
    starts = {start: style for (_, start), style in unique.items() if start}
    if len(unique) <= len(solvers) + len(starts):
        entries = [(pairing(s, i), unique[s, i]) for s, i in unique]
    else:
        entries = [(s, {"color": solvers[s]["color"], "linewidth": 4}) for s in solvers]
        entries += [(f"from {i}", starts[i] | {"color": "0.3"}) for i in starts]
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
        entries = [(f"{pairing(k.solver, k.initializer)} on {k.on}", styles[k]) for k in unique]
        return styles, _in_legend(entries)
    no_line = {"color": "0.3", "linestyle": ""}
    return styles, legend + _in_legend((f"on {name}", no_line | marks[name]) for name in objectives)


def pairing(solver: str, initializer: str | None) -> str:
    return f"{solver} from {initializer}" if initializer else solver


def _in_legend(entries: Iterable[tuple[str, dict[str, Any]]]) -> list[Line2D]:
    lines = [Line2D([], [], label=as_text(label), **style) for label, style in entries]
    for line in lines:
        line.set_markevery(None)
    return lines
