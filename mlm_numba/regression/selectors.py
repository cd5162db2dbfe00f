"""Which training rows become references.

A selector whose first argument is named `rows` gets the lazy `Rows` and the model's distance.
Any other gets the scaled inputs as one array, with gaps filled in by the distance.
"""

import numpy as np

from mlm_numba.arrays import Floats, Ints, read_only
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
        X = read_only(rows.whole[:, : len(rows.features.columns)])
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

    Ties go to the lowest index. A pass over the table per reference would be slow, so the
    farthest rows form a pool, which is drawn on for as long as no row outside it can be farther.
    """
    total = sum(rows[block].sum(axis=0) for block in blocks(len(rows), 16_384))
    gap = _lower(np.full(len(rows), np.inf), rows, np.atleast_2d(total) / len(rows))
    chosen = new = np.flatnonzero(gap <= gap.min() * (1 + TIE))[:1]
    gap[:] = np.inf
    while len(chosen) < n_references:
        _lower(gap, rows, rows[new])[new] = -np.inf
        size = min(POOL, max(len(rows) // 8, 128), len(rows) - len(chosen))
        wanted = n_references - len(chosen)
        edge = np.partition(gap, -size)[-size]
        # Of the rows that tie at the pool's edge, the lowest indices come first anyway.
        above, below = gap > edge * (1 + TIE), gap < edge * (1 - TIE)
        pool = np.union1d(np.flatnonzero(above), np.flatnonzero(~above & ~below)[:size])
        floor = -np.inf if len(pool) == len(rows) - len(chosen) else edge * (1 - TIE)
        last_tied = pool[~above[pool]][-1]
        between = rows.pairwise(rows[pool], rows[pool])
        new = pool[_draw(gap[pool], between, wanted, floor, edge * (1 + TIE), pool <= last_tied)]
        chosen = np.concatenate([chosen, new])
    return chosen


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


def _lower(gap: Floats, rows: Rows, points: Floats) -> Floats:
    """Lower each row's gap to its distance from the nearest of `points`."""

    def work(block: slice) -> None:
        np.minimum(gap[block], rows.pairwise(points, rows[block]).min(axis=0), out=gap[block])

    map_blocks(work, blocks(len(rows), min(2**19 // len(points), 16_384)), rows.n_threads)
    return gap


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
