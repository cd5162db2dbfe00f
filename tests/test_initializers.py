"""The starts against their definitions. These also run with the JIT off."""

from functools import partial
from itertools import product

import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mlm_numba import multilaterate
from mlm_numba.initializers.t_mean import t_mean


def starts(T, deltas, initializer, **settings):
    return multilaterate(T, deltas, "newton", initializer, max_iter=0, **settings).y


def lowest(candidates, T, delta):
    return min(candidates, key=lambda y: plain.cost(y, T, delta))


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("k", [1, 5, 23, 10_000])
@pytest.mark.parametrize("size", [1, 3, 10, 77, 450])
def test_t_mean_ranks_by_signed_distance(size, k, ties):
    T, deltas = plain.noisy_problem(size, K=size, n=6, noise=2)
    deltas = deltas.round() if ties else deltas
    expected = T[np.argsort(deltas, kind="stable")[:, :k]].mean(axis=1)
    assert_allclose(starts(T, deltas, f"t_mean(k={k})"), expected, atol=1e-12)


def test_t_mean_of_five_is_the_default_and_options_can_be_bound():
    T, deltas = plain.noisy_problem(0)
    assert_array_equal(starts(T, deltas, None), starts(T, deltas, partial(t_mean, k=5)))
    assert multilaterate(T, deltas, initializer=partial(t_mean, k=2)).initializer == "t_mean(k=2)"


@pytest.mark.parametrize("n_targets", [1, 2, 5, 11])
def test_delta_pm_is_the_best_of_its_signs(n_targets):
    T, deltas = plain.noisy_problem(1, K=15, L=n_targets, n=4)
    deltas[0] *= -1
    every = np.array(list(product([1, -1], repeat=n_targets)))
    for name, signs in ("delta_pm", every), ("delta_pm2", every[[0, -1]]):
        for start, delta in zip(starts(T, deltas, name), deltas, strict=True):
            candidates = T.mean(axis=0) + delta.mean() / np.sqrt(n_targets) * signs
            assert_allclose(start, lowest(candidates, T, delta), atol=1e-12)


def test_delta_pm_refuses_too_many_targets():
    with pytest.raises(ValueError, match="at most 24 targets.*delta_pm2"):
        starts(*plain.noisy_problem(0, L=25, n=1), "delta_pm")


def test_a_list_starts_from_the_lowest_cost():
    T, deltas = plain.noisy_problem(2, noise=1)
    names = ["t_mean", "delta_pm2", "lls"]
    each = np.stack([starts(T, deltas, name) for name in names], axis=1)
    expected = [lowest(candidates, T, d) for candidates, d in zip(each, deltas, strict=True)]
    assert_allclose(starts(T, deltas, names), expected)
    assert_allclose(starts(T, deltas, "t_mean+delta_pm2+lls"), expected)


def test_random_draws_references_whatever_the_thread_count():
    T, deltas = plain.noisy_problem(3, K=3, L=2, n=16_000)
    one, three, other = (
        starts(T, deltas, "random", n_jobs=n_jobs, random_state=seed)
        for n_jobs, seed in [(1, 0), (3, 0), (1, 1)]
    )
    assert_array_equal(one, three)
    assert 0.3 < (one == other).mean() < 0.37
    assert_allclose(np.unique(one.round(9), axis=0), np.unique(T, axis=0), atol=1e-9)
