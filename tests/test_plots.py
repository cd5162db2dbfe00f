"""What the plots draw."""

import matplotlib.pyplot as plt
import numpy as np
import plain
import pytest
from numpy.testing import assert_allclose

from mlm_numba import MLMRegressor, compare, multilaterate, plots
from mlm_numba.plots.style import colour

MIRROR = np.array([[0, 0], [8, 0], [4, 1]]), np.sqrt([[52, 52, 25]])


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close(figure)


def line(ax, label):
    return next(each.get_xydata() for each in ax.lines if each.get_label() == label)


@pytest.mark.parametrize("n_targets", [1, 2, 5])
@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_draws_on_the_given_axes(name, n_targets, ax):
    X, Y, queries = plain.regression(L=n_targets)
    ranking = compare(MLMRegressor(20).fit(X, Y), queries, solvers="lm", trace=True)
    assert getattr(plots, name)(ranking, ax=ax) is ax
    assert ax.has_data() and ax.get_xlabel() and ax.get_legend()


def test_the_median_curve_holds_finished_points(ax):
    result = multilaterate(*plain.noisy_problem(0, n=5), "lm", trace=True)
    table = result.trace.to_frame()
    median = plots.plot_convergence(result, ax, y="cost").lines[0]
    assert median.get_color() == colour("lm")
    starts = table[table["iteration"] == 0]["cost"]
    assert_allclose(median.get_ydata()[[0, -1]], [starts.median(), np.median(result.cost)])


def test_a_profile_levels_off_at_the_share_solved(ax):
    ranking = compare(
        *plain.noisy_problem(1, n=100, noise=1.5), solvers="newton", initializers=["random", "lls"]
    )
    ends = [each.get_ydata()[-1] for each in plots.plot_profiles(ranking, ax).lines]
    assert_allclose(sorted(ends), sorted(ranking.table["global_minimum"]))
    assert min(ends) < 1


def test_the_landscape_is_in_the_users_units(ax):
    X, Y, queries = plain.regression(L=2)
    model = MLMRegressor().fit(X, Y * [10, 1000])
    plots.plot_landscape(model.solve(queries, trace=[4]), 4, ax)
    assert_allclose(line(ax, "references"), Y * [10, 1000])
    assert_allclose(line(ax, "global minimum")[0], model.solve(queries, "exact").y[4])


def test_basins_of_the_mirror_problem(ax):
    image = plots.plot_basins(
        multilaterate(*MIRROR, "lm", trace=True), ax=ax, resolution=21
    ).images[0]
    outcomes = image.get_array()
    assert (outcomes[-1] == 0).all() and outcomes[0, 10] == 1


def test_names_stay_text(ax):
    def start(references, distances, rng):
        return references[:1]

    start.__name__ = r"$\nonsense{$"
    plots.plot_iterations(multilaterate(*MIRROR, "lm", start), ax).figure.canvas.draw()
    assert ax.get_legend().texts[0].get_text() == r"lm from \$\nonsense{\$"


def test_errors(ax):
    with pytest.raises(ValueError, match="trace=True"):
        plots.plot_convergence(multilaterate(*MIRROR), ax)
    with pytest.raises(ValueError, match=r"trace=\[3\]"):
        plots.plot_landscape(multilaterate(*MIRROR, trace=True), 3, ax)
