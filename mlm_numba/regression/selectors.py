"""Which training rows become references.

A selector whose first argument is named `rows` gets the lazy `Rows` and the model's distance.
Any other gets the scaled inputs as one array, with gaps filled in by the distance.
"""

import numpy as np

from mlm_numba.arrays import Floats, Ints, read_only
from mlm_numba.features.repeats import ROUNDING
from mlm_numba.parts import Part
from mlm_numba.registry import register_selector
from mlm_numba.regression.rows import Rows
from mlm_numba.runtime.jit import kernel
from mlm_numba.runtime.threads import blocks, map_blocks

TIE = 1e-11  # distances this close, relatively, differ by rounding only
POOL = 1024


def select(selector: Part, rows: Rows, count: int, rng: np.random.Generator) -> Ints:
    if selector.first_argument == "rows":
        chosen = np.asarray(selector(rows, count, rng))
    else:
        X = read_only(rows.whole[:, : len(rows.features)])
        chosen = np.asarray(selector(X, count, rng))
    fault = index_fault(chosen, len(rows))
    if fault or len(chosen) != count:
        raise selector.broken("returned " + (fault or f"{len(chosen)} rows, not {count}"))
    return chosen.astype(np.intp)


def index_fault(indices: np.ndarray, n_rows: int) -> str | None:
    """Why these cannot be the references' row indices, if so."""
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or not len(indices):
        return f"an array of {indices.dtype} with shape {indices.shape}"
    if indices.min() < 0 or indices.max() >= n_rows:
        return f"an index outside 0 to {n_rows - 1}"
    return "a repeated index" if len(np.unique(indices)) < len(indices) else None


@register_selector("random")
def random(rows: Rows, n_references: int, rng: np.random.Generator) -> Ints:
    """Rows drawn at random."""
    return rng.permutation(len(rows))[:n_references]


@register_selector("maximin")
def maximin(rows: Rows, n_references: int, rng: np.random.Generator) -> Ints:
    """The row nearest the mean, then each time the row farthest from those chosen.

    Ties go to the lowest index.
    """
    chosen = _Chosen(rows)
    chosen.add_farthest(n_references - 1)
    return chosen.indices


@register_selector("auto")
def auto(rows: Rows, n_references: int, rng: np.random.Generator) -> Ints:
    """By turns, rows by maximin and rows from where the most share one reference.

    Maximin alone reaches every corner, but gives a dense region no more than a sparse one. The
    turns do not depend on `n_references`, so a smaller set begins a larger one.
    """
    chosen, shuffled = _Chosen(rows), np.random.default_rng(0).permutation(len(rows))
    while len(chosen.indices) < n_references:
        turn = min(1 + len(chosen.indices) // 8, POOL // 2)
        chosen.add_farthest(min(turn, n_references - len(chosen.indices)))
        if len(shuffled):
            candidates, shuffled = shuffled[: 2 * turn], shuffled[2 * turn :]
            chosen.add_crowded(candidates, min(turn, n_references - len(chosen.indices)))
    return chosen.indices


class _Chosen:
    """The rows chosen so far, starting from the one nearest the mean."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self._nearest = rows, np.zeros(len(rows), np.intp)
        self._gap, self._n_measured = np.full(len(rows), np.inf), 0
        self._lower(rows.mean()[None])
        self.indices = np.flatnonzero(self._gap <= self._gap.min() * (1 + TIE))[:1]
        self._gap[:] = np.inf

    def gap(self) -> Floats:
        """Each row's distance to the nearest chosen one; −∞ for those."""
        if len(new := self.indices[self._n_measured :]):
            self._lower(self.rows[new])
            self._gap[new], self._n_measured = -np.inf, len(self.indices)
        return self._gap

    def _lower(self, points: Floats) -> None:
        def work(block: slice) -> None:
            distances = rows.pairwise(points, rows[block])
            _keep_nearest(distances, self._n_measured, self._gap[block], self._nearest[block])

        rows = self.rows
        map_blocks(work, blocks(len(rows), min(2**19 // len(points), 16_384)), rows.n_threads)

    def add_farthest(self, count: int) -> None:
        """A pass over the table per reference would be slow, so the farthest rows form a pool.

        It is drawn on for as long as no row outside it can be farther.
        """
        rows, goal = self.rows, len(self.indices) + count
        while wanted := goal - len(self.indices):
            gap, left = self.gap(), len(rows) - len(self.indices)
            size = min(POOL, max(len(rows) // 8, 128), 32 * wanted, left)
            edge = np.partition(gap, -size)[-size]
            # Of the rows that tie at the pool's edge, the lowest indices come first anyway.
            above, below = gap > edge * (1 + TIE), gap < edge * (1 - TIE)
            pool = np.union1d(np.flatnonzero(above), np.flatnonzero(~above & ~below)[:size])
            floor = -np.inf if len(pool) == left else edge * (1 - TIE)
            wins_ties = pool <= pool[~above[pool]][-1]
            between = rows.pairwise(rows[pool], rows[pool])
            new = _draw(gap[pool], between, wanted, floor, edge * (1 + TIE), wins_ties)
            self.indices = np.concatenate([self.indices, pool[new]])

    def add_crowded(self, candidates: Ints, most: int) -> None:
        """Those whose nearest chosen row serves the most rows, but none that repeats another."""
        if not most:
            return
        points, latest = self.rows[candidates], self.rows[self.indices[self._n_measured :]]
        between = self.rows.pairwise(points, points)
        between[np.triu_indices(len(points))] = np.inf
        gap = np.minimum(self._gap[candidates], between.min(axis=1))
        gap = np.minimum(gap, self.rows.pairwise(latest, points).min(axis=0))
        new = candidates[(gap > ROUNDING * self._gap.max()) & ~np.isin(candidates, self.indices)]
        crowds = np.bincount(self._nearest, self.rows.weights)[self._nearest[new]]
        self.indices = np.concatenate(
            [self.indices, new[np.argsort(-crowds, kind="stable")][:most]]
        )


@register_selector("kmeans")
def kmeans(X: Floats, n_references: int, rng: np.random.Generator) -> Ints:
    """From each k-means cluster, the row nearest its centre."""
    from sklearn.cluster import KMeans

    # k-means needs distinct rows, and gains little from more than some dozens a cluster.
    sample = rng.permutation(len(X))[: max(20_000, 30 * n_references)]
    distinct = np.unique(X[sample], axis=0, return_index=True, return_counts=True)[1:]
    rows, counts = sample[distinct[0]], distinct[1]
    if len(rows) > n_references:
        clusters = KMeans(n_references, n_init=1, random_state=rng.integers(2**31))
        labels = clusters.fit_predict(X[rows], sample_weight=counts)
        order = np.argsort(((X[rows] - clusters.cluster_centers_[labels]) ** 2).sum(axis=1))
        rows = rows[order[np.unique(labels[order], return_index=True)[1]]]
    return np.concatenate([rows, sample[~np.isin(sample, rows)]])[:n_references]


@kernel
def _keep_nearest(distances: Floats, first: int, gap: Floats, nearest: Ints) -> None:
    for k in range(len(distances)):
        for i in range(len(gap)):
            closer = distances[k, i] < gap[i]
            nearest[i] = first + k if closer else nearest[i]
            gap[i] = distances[k, i] if closer else gap[i]


@kernel
def _draw(
    gap: Floats, between: Floats, wanted: int, floor: float, edge: float, wins_ties: np.ndarray
) -> Ints:
    """Greedy maximin within the pool, until a row outside it might be next."""
    drawn, count = np.empty(min(wanted, len(gap)), np.intp), 0
    while count < len(drawn):
        farthest = 0.0
        for i in range(len(gap)):
            farthest = max(farthest, gap[i])
        best = 0
        while gap[best] < farthest * (1 - TIE):
            best += 1
        if count and (
            farthest < floor or (floor >= 0 and farthest <= edge and not wins_ties[best])
        ):
            break
        drawn[count], gap[best] = best, -np.inf
        count += 1
        for i in range(len(gap)):
            gap[i] = min(gap[i], between[best, i])
    return drawn[:count]
