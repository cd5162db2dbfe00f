"""From rows of the user's table to points, and the distances between them."""

import copy
import inspect
from typing import Any

import cloudpickle
import numpy as np

from mlm_numba.arrays import Floats, Ints, read_only
from mlm_numba.parts import Part
from mlm_numba.regression.distances import raise_to
from mlm_numba.regression.scaling import BLOCK_CELLS, Ranges, Scaling, column_ranges
from mlm_numba.runtime.stages import stage
from mlm_numba.runtime.threads import blocks

SAMPLE_ROWS = 20_000  # the most that a distance is fitted on
HELD_CELLS = 2**25  # larger tables are embedded block by block, whenever they are read
FEW_VALUES = 10
LIMIT = 1e150  # squares overflow beyond this, and underflow below its inverse


def sample_rows(n_rows: int, ranges: Ranges, size: int = SAMPLE_ROWS) -> Ints | slice:
    """All rows, or a fixed sample, with as many again at most that show the columns' extremes."""
    if n_rows <= size:
        return slice(None)
    drawn = np.random.default_rng(0).choice(n_rows, size, replace=False)
    return np.union1d(drawn, np.unique(ranges.rows)[:size])


class InputSpace:
    """Drops the columns that are constant in training, scales the rest and measures distances."""

    def __init__(
        self, X: np.ndarray, distance: Part, scale: str | None, weights: Floats | None = None
    ) -> None:
        ranges = column_ranges(X)
        self.distance, self.scale, self.exponent = distance, scale, 1.0
        self.weights = np.ones(X.shape[1]) if weights is None else weights
        self.empty_columns = np.flatnonzero(ranges.empty)
        # A few values understate a column's range, and queries that have it would land far away.
        rare = ranges.counts < min(FEW_VALUES, len(X) / 4)
        self.rare_columns = np.flatnonzero(rare & ~ranges.empty)
        self.columns = np.flatnonzero(ranges.varying & ~rare)
        offset, span = Scaling.fit(ranges, scale)
        self.scaling = Scaling(offset, span / self.weights).select(self.columns)
        if scale is None and len(self.columns):
            check_magnitude((ranges.high - ranges.low)[self.columns].max(), "X")
        self.metric: Any = None
        if hasattr(distance.function, "pairwise"):
            self._fit_metric(X[sample_rows(len(X), ranges)])
        if not distance.builtin:
            some = self.embed(X[:8])
            matrix = self.pairwise(some, some)
            if abs(matrix - matrix.T).max() > 1e-6 * matrix.max():
                raise distance.broken("is not symmetric")

    def _fit_metric(self, X: np.ndarray) -> None:
        part = self.distance
        self.metric = part() if inspect.isclass(part.function) else copy.deepcopy(part.function)
        with stage("embedding"):
            self._call("fit", self.scaled(X))

    def refitted(self, X: np.ndarray) -> "InputSpace":
        """The same kind of space, for some of the rows."""
        return InputSpace(X, self.distance, self.scale, self.weights).raised(self.exponent)

    def raised(self, exponent: float) -> "InputSpace":
        """With every distance raised to a power."""
        other = copy.copy(self)
        other.exponent = exponent
        return other

    def reweighted(self, factors: Floats, X: np.ndarray) -> "InputSpace":
        """With each varying input stretched. A distance that cannot follow is refitted on X."""
        other = copy.copy(self)
        other.weights = self.weights.copy()
        other.weights[self.columns] *= factors
        other.scaling = Scaling(self.scaling.offset, self.scaling.span / factors)
        if hasattr(self.metric, "rescaled"):
            other.metric = self.metric.rescaled(factors)
        elif self.metric is not None:
            other._fit_metric(X)
        return other

    def scaled(self, X: np.ndarray) -> Floats:
        return self.scaling.apply(X if len(self.columns) == X.shape[1] else X[:, self.columns])

    def embed(self, X: np.ndarray) -> Floats:
        with stage("embedding"):
            if self.metric is None:
                return self.scaled(X)
            points = self.distance.numbers(self._call("embed", self.scaled(X)))
        if points.ndim != 2 or len(points) != len(X):
            raise self.distance.broken(f"embedded {len(X)} rows as shape {points.shape}")
        return points

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        """A new (len(A), len(B)) array, which the caller may overwrite."""
        with stage("distances"):
            out = self.metric.pairwise(A, B) if self.distance.builtin else self._checked(A, B)
            if self.exponent != 1:
                raise_to(out, self.exponent)
            return out

    def _checked(self, A: Floats, B: Floats) -> Floats:
        if not A.shape[1]:
            return np.zeros((len(A), len(B)))
        part, A, B = self.distance, read_only(A), read_only(B)
        out = part.numbers(part(A, B) if self.metric is None else self._call("pairwise", A, B))
        if out.shape != (len(A), len(B)):
            raise part.broken(f"returned shape {out.shape} for {len(A)} and {len(B)} rows")
        if out.size and not 0 <= out.min() <= out.max() < np.inf:
            raise part.broken("returned NaN, infinity or a negative number")
        return out

    def __getstate__(self) -> dict[str, Any]:
        # By value, like the part itself: a class from a notebook cell cannot be imported.
        own = not self.distance.builtin
        return self.__dict__ | ({"metric": cloudpickle.dumps(self.metric)} if own else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if not self.distance.builtin:
            self.metric = cloudpickle.loads(self.metric)

    def _call(self, method: str, *arguments: Floats) -> Any:
        with self.distance.blamed():
            return getattr(self.metric, method)(*arguments)


class Rows:
    """The training rows as points. Index it for a block; a large table is never held whole."""

    def __init__(self, space: InputSpace, X: np.ndarray, n_threads: int) -> None:
        self.space, self.X, self.n_threads = space, X, n_threads
        self.held: Floats | None = None
        if X.size <= HELD_CELLS:
            self.held = self.gather()

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        return self.space.embed(self.X[rows]) if self.held is None else self.held[rows]

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        return self.space.pairwise(A, B)

    def gather(self) -> Floats:
        """All points in one array."""
        if self.held is not None:
            return self.held
        first, *others = blocks(len(self), BLOCK_CELLS // self.X.shape[1])
        points = self[first]
        if others:
            points = np.resize(points, (len(self), points.shape[1]))
        for rows in others:
            points[rows] = self[rows]
        return points


def check_magnitude(spread: float, name: str) -> None:
    if spread > LIMIT or 0 < spread < 1 / LIMIT:
        raise ValueError(
            f"{name} varies by {spread:.0e}, whose square floating point cannot hold. "
            "Rescale it, as the estimators' scale='minmax' does."
        )


def column_names(estimator: object, columns: Ints) -> str:
    """Columns for a message: by name if the estimator was fitted on a DataFrame."""
    names = getattr(estimator, "feature_names_in_", None)
    return ", ".join(str(c) if names is None else repr(names[c]) for c in columns)
