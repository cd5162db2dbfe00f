"""What the plots draw."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import plain
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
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
    with pytest.raises(ValueError, match="'huber' is not among the results' objectives: squared"):
        plots.plot_basins(multilaterate(*MIRROR, trace=True), ax=ax, objective="huber")
    on_range = multilaterate(*MIRROR, objective="range")
    with pytest.raises(ValueError, match="exact, did not solve the same problems"):
        plots.plot_profiles(on_range, ax, multilaterate(*MIRROR))


def words(ax):
    return [text.get_text() for text in ax.figure.findobj(Text)]


@pytest.mark.parametrize("objective", ["squared", "huber(scale=0.1)"])
@pytest.mark.parametrize("name", plots.__all__)
def test_only_j_has_a_global_minimum(name, objective, ax):
    T, deltas = plain.noisy_problem(0, n=4)
    deltas[0, :3] = deltas[3] = np.nan
    with pytest.warns(RuntimeWarning, match="1 of 4 answers are NaN"):
        result = multilaterate(T, deltas, trace=True, objective=objective, weights="inverse_square")
    getattr(plots, name)(result, ax=ax, **{"resolution": 9} if name == "plot_basins" else {})
    text, on_j = " ".join(words(ax)), objective == "squared"
    assert ("huber(scale=0.1)" in text) != on_j
    if name != "plot_iterations":
        assert ("global minimum" in text) == on_j != ("best known" in text)
    if name == "plot_landscape":
        assert len(line(ax, "missing or of weight 0")) == 3
        with pytest.raises(ValueError, match="Point 3 has nothing to draw"):
            plots.plot_landscape(result, 3, ax)


@pytest.fixture(scope="module")
def mixed():
    asked = {"solvers": "lm", "initializers": "random", "objectives": ["robust", "squared"]}
    return compare(*plain.noisy_problem(1, L=2, n=60, noise=1.5), trace=True, **asked)


def test_each_objective_has_its_own_curve(mixed, ax):
    curves = plots.plot_convergence(mixed, ax, y="cost").lines
    ends = [np.median(result.cost) for result in mixed.values()]
    assert_allclose([curve.get_ydata()[-1] for curve in curves], ends)
    assert len({curve.get_marker() for curve in curves}) == 2
    assert {"lm from random on robust", "lm from random on J"} <= set(words(ax))


def test_each_objective_has_its_own_yardstick(mixed, ax):
    ends = [each.get_ydata()[-1] for each in plots.plot_profiles(mixed, ax).lines]
    assert_allclose(ends, mixed.table["accurate"])


def test_a_solver_that_runs_away_hides_no_other():
    problem = plain.noisy_problem(1, L=2, noise=1.5)
    asked = {"solvers": ["lm", "newton"], "initializers": "random", "objective": "robust"}
    ranking = compare(*problem, trace=True, **asked)
    sound, wild = ranking.values()
    assert np.median(wild.cost) > 1e20
    curves, plane = Figure().subplots(2)
    plots.plot_convergence(ranking, curves, y="cost")
    assert curves.lines[0].get_ydata()[-1] == pytest.approx(np.median(sound.cost))
    assert curves.get_ylim()[1] < 1e12
    plots.plot_landscape(ranking, int(np.nanargmax(wild.cost)), plane)
    assert np.ptp(plane.get_xlim()) < 100


def test_other_weights_are_another_problem(ax):
    T, deltas = plain.noisy_problem(0)
    results = [multilaterate(T, deltas, "lm", "lls", weights=w) for w in (None, np.full(12, 9.0))]
    ends = [each.get_ydata()[-1] for each in plots.plot_profiles(results, ax).lines]
    assert ends == [1, 1] and "lm from lls on J, problem 2" in words(ax)


@pytest.mark.parametrize(
    ("objective", "name", "star"),
    [(None, "robust", "best known"), ("squared", "squared", "global minimum")],
)
def test_a_plane_shows_one_objective(objective, name, star, mixed, ax):
    plots.plot_landscape(mixed, 5, ax, objective=objective)
    assert_allclose(line(ax, star)[0], mixed.best[name].y[5], atol=1e-3)


@pytest.mark.parametrize("weight", [1e-9, 1e9])
def test_basins_do_not_depend_on_the_scale_of_the_weights(weight, ax):
    for weights in np.ones(3), np.full(3, weight):
        result = multilaterate(*MIRROR, "lm", trace=True, objective="range", weights=weights)
        plots.plot_basins(result, ax=ax, resolution=21)
    usual, scaled = (image.get_array() for image in ax.images)
    assert (usual == scaled).all() and {0, 1} <= set(usual.ravel())


def test_basins_hold_one_block_of_distances(ax):
    T, deltas = plain.noisy_problem(0, K=1000, L=2, n=1)
    result = multilaterate(T, deltas, trace=True, objective="range", max_iter=1)
    plots.plot_basins(result, ax=ax, resolution=2)  # compile first
    tracemalloc.start()
    plots.plot_basins(result, ax=ax, resolution=60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 60**2 / 3
