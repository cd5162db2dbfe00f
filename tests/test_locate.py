"""Positions from measured ranges."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, least_squares
from scipy.spatial.distance import cdist
from scipy.stats import chi2, norm

from mlm_numba import locate, multilaterate
from mlm_numba.dense import covariance
from mlm_numba.objectives.robust import robust

NAN = np.nan
ANCHORS = np.array([[0, 0], [10, 0], [10, 10], [0, 10], [5, -2], [12, 5.0]])
RANGES = cdist([[3, 4]], ANCHORS)[0]
THIRD = np.arange(6) == 2
CEILING = np.array([[0, 0, 2.5], [8, 0, 2.52], [8, 6, 2.48], [0, 6, 2.51]])


def scans(anchors, noise, n=2000, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.uniform(anchors.min(axis=0), anchors.max(axis=0), (n, anchors.shape[1]))
    return truth, cdist(truth, anchors) + noise * rng.standard_normal((n, len(anchors)))


@pytest.mark.parametrize(
    "ranges", [RANGES, np.where(THIRD, NAN, RANGES), np.ma.array(RANGES + 100 * THIRD, mask=THIRD)]
)
def test_one_scan_with_a_range_missing_or_masked(ranges):
    fix = locate(ANCHORS, ranges)
    assert_allclose(fix.y, [[3, 4]])
    assert_allclose(multilaterate(ANCHORS, ranges[None]).y, [[3, 4]])
    assert_allclose(fix.residuals[0], np.ma.filled(ranges, NAN) - RANGES, atol=1e-7)
    assert fix.covariance.shape == (1, 2, 2) and not fix.ambiguous[0]


def test_a_table_with_pandas_own_missing_value():
    table = pd.DataFrame([np.where(THIRD, NAN, RANGES)]).convert_dtypes()
    assert table.iloc[0, 2] is pd.NA
    assert_allclose(locate(ANCHORS, table).y, [[3, 4]])
    assert_allclose(locate(ANCHORS, table.iloc[0]).y, [[3, 4]])
    assert_allclose(multilaterate(ANCHORS, table).y, [[3, 4]])


@pytest.mark.parametrize("sigma", [None, 0.1, np.float32(0.1)])
@pytest.mark.parametrize("anchor", range(6))
def test_a_reflection(anchor, sigma):
    fix = locate(ANCHORS, RANGES + 15 * (np.arange(6) == anchor), sigma)
    assert np.linalg.norm(fix.y - [3, 4]) < 0.7 and fix.residuals.argmax() == anchor


def test_too_few_ranges():
    ranges = np.where(np.arange(6) < np.c_[[2, 1, 0, 3]], RANGES, NAN)
    with pytest.warns(RuntimeWarning, match="1 of 4 answers are NaN, the first in row 2") as caught:
        fix = locate(ANCHORS, ranges, near=(3, 4.5))
    assert caught[0].filename == __file__
    assert_array_equal(fix.ambiguous, [True, True, False, False])
    assert_allclose(fix.y, [[3, 4], [3, 4], [NAN, NAN], [3, 4]], atol=0.3)
    assert np.trace(fix.covariance[1]) > 1e6


@pytest.mark.parametrize("sigma", [None, 0.05])
def test_anchors_on_a_ceiling(sigma):
    ranges = cdist([[3, 2, 1]], CEILING) + 0.05 * np.random.default_rng(0).standard_normal((300, 4))
    assert locate(CEILING, ranges, sigma).ambiguous.all()
    for near, height in ((0, 0, 0), 1), (np.tile([0, 0, 9], (300, 1)), 4):
        assert_allclose(locate(CEILING, ranges, sigma, near).y[:, 2], height, atol=0.6)


def test_a_mirror_image_that_does_not_fit_is_ruled_out_whatever_is_near():
    anchors, ranges = [[0, 0], [8, 0], [4, 1]], np.sqrt([52, 52, 25])
    for sigma in None, 0.05:
        fix = locate(anchors, ranges, sigma, near=(4, -6))
        assert not fix.ambiguous[0] and fix.y[0] == pytest.approx([4, 6])
    assert locate(anchors, ranges, sigma=1).ambiguous[0]


@pytest.mark.parametrize(("size", "n_axes"), [(4, 2), (8, 2), (30, 2), (8, 3)])
def test_the_90_percent_ellipse(size, n_axes):
    anchors = 30 * np.random.default_rng(size).random((size, n_axes))
    truth, ranges = scans(anchors, 0.1)
    fix = locate(anchors, ranges, sigma=0.1)
    errors = (fix.y - truth)[..., None]
    inside = errors.mT @ np.linalg.solve(fix.covariance, errors) < chi2.ppf(0.9, n_axes)
    assert 0.85 < inside.mean() < 0.95


def test_the_covariances_constants_are_those_of_the_objective():
    noise = norm.ppf((np.arange(4000) + 0.5) / 4000)

    def terms(shift):
        return np.array([robust(9 + e + shift, 9.0, 9.0, 1.0) for e in noise]).T

    bias = brentq(lambda shift: terms(shift)[1].mean(), -1, 1, xtol=1e-4)
    _, slope, curvature = terms(bias)
    expected = -bias, (slope**2).mean() / curvature.mean() ** 2
    assert expected == pytest.approx((covariance.BIAS, covariance.INEFFICIENCY), abs=0.01)


def test_gaussian_noise_costs_little_against_least_squares():
    truth, ranges = scans(ANCHORS, 0.2, n=300)
    plain = [
        least_squares(lambda y, r=r: cdist([y], ANCHORS)[0] - r, y).x
        for y, r in zip(truth, ranges, strict=True)
    ]
    errors = [np.linalg.norm(y - truth, axis=1).mean() for y in (locate(ANCHORS, ranges).y, plain)]
    assert errors[0] < 1.15 * errors[1]


@pytest.mark.parametrize(("unit", "offset"), [(1e3, 0), (1e-6, 0), (1, 6.7e6)])
def test_units_and_map_coordinates_change_nothing(unit, offset):
    ranges = scans(ANCHORS, 0.3, n=50)[1] + 5 * THIRD
    fix, other = locate(ANCHORS, ranges), locate(unit * ANCHORS + offset, unit * ranges, n_jobs=1)
    assert_allclose((other.y - offset) / unit, fix.y, atol=1e-6)
    assert_allclose(other.covariance / unit**2, fix.covariance, rtol=1e-4, atol=1e-8)
    assert_array_equal(other.ambiguous, fix.ambiguous)


def test_a_negative_range_and_a_tag_on_an_anchor():
    ranges = cdist(ANCHORS[:1], ANCHORS) - [[0] * 6, [2, 0, 0, 0, 0, 0]]
    fix = locate(ANCHORS, ranges)
    assert_allclose(fix.y, 0, atol=1e-6)
    assert np.isfinite(fix.covariance).all() and fix.residuals[1, 0] == pytest.approx(-2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((ANCHORS[1:], RANGES), "ranges has 6 columns, but there are 5 anchors"),
        ((ANCHORS * NAN, RANGES), "anchors must be"),
        ((ANCHORS, RANGES * np.inf), "row 0 holds infinity"),
        ((ANCHORS, -RANGES * np.inf), "row 0 holds infinity"),
        ((ANCHORS, RANGES, 0), "sigma must be"),
        ((ANCHORS, RANGES, [1] * 6), "sigma must be"),
        ((ANCHORS, RANGES, None, (1, 2, 3)), r"near must be finite, with shape \(2,\)"),
    ],
)
def test_errors_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        locate(*arguments)
