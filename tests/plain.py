"""The papers' formulas, written plainly: the oracle for the fast code."""

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.distance import cdist


def cost(y, T, delta):
    return ((((y - T) ** 2).sum(axis=1) - delta**2) ** 2).sum()


def gradient(y, T, delta):
    return 4 * (((y - T) ** 2).sum(axis=1) - delta**2) @ (y - T)


def hessian(y, T, delta):
    residuals = ((y - T) ** 2).sum(axis=1) - delta**2
    return 8 * (y - T).T @ (y - T) + 4 * residuals.sum() * np.eye(len(y))


def multi_start_minimum(T, delta, rng, n_starts=12):
    spread = T.std() + abs(delta).mean()
    starts = T.mean(axis=0) + spread * rng.standard_normal((n_starts, T.shape[1]))
    ends = (least_squares(lambda y: ((y - T) ** 2).sum(axis=1) - delta**2, y).x for y in starts)
    return min(cost(y, T, delta) for y in ends)


def cubic(t, delta):
    """Equation (6) of the chapter, with δ² in the linear coefficient."""
    terms = [len(t), -3 * t.sum(), (3 * t**2 - delta**2).sum(), (delta**2 * t - t**3).sum()]
    return min(np.roots(terms).real, key=lambda y: cost(np.array([y]), t[:, None], delta))


def weights(Dx, d, alpha=0.0):
    """d Dx⁺, by the singular value decomposition."""
    ridge = np.vstack([Dx, np.sqrt(alpha) * np.eye(Dx.shape[1])])
    return d @ np.linalg.pinv(ridge, rcond=1e-13)[:, : len(Dx)]


def distances(X, Y, queries, chosen, alpha=0.0, metric="euclidean"):
    w = weights(cdist(X, X[chosen], metric), cdist(queries, X[chosen], metric), alpha)
    return w @ cdist(Y, Y[chosen])


def per_target(w, Y, chosen):
    return np.column_stack(
        [[cubic(y[chosen], delta) for delta in w @ abs(y[:, None] - y[chosen])] for y in Y.T]
    )


def predict(X, Y, queries, chosen, alpha=0.0, metric="euclidean"):
    w = weights(cdist(X, X[chosen], metric), cdist(queries, X[chosen], metric), alpha)
    return per_target(w, Y, chosen)


def maximin(X, count):
    def first_of_the_largest(values):
        return int(np.flatnonzero(values >= values.max() - 1e-11 * abs(values.max()))[0])

    chosen = [first_of_the_largest(-np.linalg.norm(X - X.mean(axis=0), axis=1))]
    gap = np.full(len(X), np.inf)
    while len(chosen) < count:
        gap = np.minimum(gap, np.linalg.norm(X - X[chosen[-1]], axis=1))
        gap[chosen] = -1
        chosen.append(first_of_the_largest(gap))
    return chosen


def noisy_problem(seed, K=12, L=3, n=20, noise=0.2):
    rng = np.random.default_rng(seed)
    T = rng.standard_normal((K, L)) * rng.uniform(0.3, 2, L)
    return T, cdist(rng.standard_normal((n, L)), T) + noise * rng.standard_normal((n, K))


def regression(seed=0, N=80, M=4, L=3, n=15):
    """Training inputs, targets and queries."""
    rng = np.random.default_rng(seed)
    X = rng.random((N + n, M))
    Y = np.sin(X @ rng.normal(0, 2, (M, L))) + 0.05 * rng.standard_normal((N + n, L))
    return X[:N], Y[:N], X[N:]
