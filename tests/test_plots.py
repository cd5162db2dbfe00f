"""What the plots draw."""

import tracemalloc
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import plain
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numba import njit
from numpy.testing import assert_allclose

from mlm_numba import MLMRegressor, compare, multilaterate, plots, register_solver
from mlm_numba.plots.style import colour, colours, look, looks
from mlm_numba.registry import INITIALIZERS, SOLVERS
from mlm_numba.steps import note, shifted_step

MIRROR = np.array([[0, 0], [8, 0], [4, 1]]), np.sqrt([[52, 52, 25]])


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close("all")


def line(ax, label):
    return next(each.get_xydata() for each in ax.lines if each.get_label() == label)


@pytest.mark.parametrize("n_targets", [1, 2, 5])
@pytest.mark.parametrize("name", plots.__all__)
def test_each_plot_draws_on_the_given_axes(name, n_targets, ax):
    X, Y, queries = plain.regression(L=n_targets)
    ranking = compare(MLMRegressor(20).fit(X, Y), queries, solvers="lm", trace=True)
    assert getattr(plots, name)(ranking, ax=ax) is ax
    assert ax.has_data() and ax.get_xlabel() and (ax.get_legend() or name == "plot_heatmap")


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
    return [text.get_text().replace("\n", " ") for text in ax.figure.findobj(Text)]


@pytest.mark.parametrize("objective", ["squared", "huber(scale=0.1)"])
@pytest.mark.parametrize(
    "name", sorted(set(plots.__all__) - {"plot_heatmap", "plot_work_precision"})
)
def test_only_j_has_a_global_minimum(name, objective, ax):
    T, deltas = plain.noisy_problem(0, n=4)
    deltas[0, :3] = deltas[3] = np.nan
    with pytest.warns(RuntimeWarning, match="1 of 4 answers are NaN"):
        result = multilaterate(T, deltas, trace=True, objective=objective, weights="inverse_square")
    getattr(plots, name)(result, ax=ax, **{"resolution": 9} if name == "plot_basins" else {})
    text, on_j = " ".join(words(ax)), objective == "squared"
    assert ("huber(scale=0.1)" in text) != on_j
    if name not in ("plot_iterations", "plot_order"):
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
    curves = plots.plot_convergence(mixed, ax, y="cost").lines[::3]
    starts = [r.trace.to_frame().query("iteration == 0")["cost"].median() for r in mixed.values()]
    assert_allclose([curve.get_ydata()[0] for curve in curves], starts)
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
    low, high = curves.get_ylim()
    assert low < np.median(sound.cost) < high < 1e12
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


# Convergence: a curve is its whole line, then its thick part, then its dot.

PROBLEM = plain.noisy_problem(1, n=60, noise=0.5)
TRUTH = np.random.default_rng(0).standard_normal((60, 3))


@pytest.fixture(scope="module")
def ranking():
    solvers, starts = ["damped_newton", "lm", "bfgs", "exact"], ["t_mean", "random", "lls"]
    return compare(*PROBLEM, TRUTH, solvers=solvers, initializers=starts, trace=True, tol=1e-8)


@pytest.mark.parametrize("y", ["cost", "grad_norm", "damping", "y1", "n_evals"])
def test_a_curve_covers_the_running_points_and_ends_when_few_are_left(y, ranking, ax):
    result = ranking["lm from random"]
    whole, thick, dot = plots.plot_convergence(result, ax, y).lines
    by_iteration = result.trace.to_frame().groupby("iteration")[y]
    medians, running = by_iteration.median().dropna(), by_iteration.size()
    assert_allclose(whole.get_ydata(), medians[running >= 6])
    assert_allclose(thick.get_ydata(), medians[running >= 30])
    assert_allclose(dot.get_xydata(), whole.get_xydata()[-1:])
    assert thick.get_xdata()[-1] < whole.get_xdata()[-1] < result.n_iter.max()
    assert whole.get_color() == colour("lm")


def test_a_gap_at_rounding_level_leaves_the_axis(ax):
    result = multilaterate(*PROBLEM, "damped_newton", "lls", tol=0, max_iter=30, trace=True)
    gaps = plots.plot_convergence(result, ax).lines[0].get_ydata()
    assert gaps[-1] < ax.get_ylim()[0] < gaps[:-1].min() and ax.get_ylim()[0] > 1e-16


def test_a_single_point_by_evaluations_ends_where_it_stopped(ranking, ax):
    result = ranking["bfgs from random"]
    point = (result.n_evals - result.n_iter).argmax()
    rows = result.trace.to_frame().query("point == @point")
    x, y = plots.plot_convergence(result, ax, "cost", [point], x="n_evals").lines[-1].get_data()
    assert x[-1] == result.n_evals[point] > len(rows)
    assert_allclose(y, [rows["cost"][rows["n_evals"] <= budget].iloc[-1] for budget in x])


def test_the_error_keeps_finished_points(ranking, ax):
    result = ranking["bfgs from random"]
    plots.plot_convergence(result, ax, "error")
    by_iteration, by_evaluations = plots.plot_convergence(result, ax, "error", x="n_evals").lines
    assert_allclose(by_iteration.get_ydata(), result.trace.rmse())
    end = result.n_evals.max(), ranking.table["rmse"]["bfgs", "random"]
    assert_allclose(by_evaluations.get_xydata()[-1], end)


def test_shares_accepted_and_distances_to_the_end(ranking, ax):
    result = ranking["lm from random"]
    table = result.trace.to_frame()
    shares = plots.plot_convergence(result, ax, "accepted").lines[0].get_ydata()
    assert shares[0] == table.query("iteration == 1")["accepted"].mean()
    assert plots.plot_convergence(result, y="distance_to_end").lines[0].get_ydata().min() > 0


def test_a_steps_own_column_and_its_linear_order(ranking, ax):
    @register_solver("halving", columns=["swing"])
    @njit
    def halving(point, s):
        shifted_step(point, point.mu, s)
        s /= 2
        note(point, 0, -point.iteration)
        return 0.0, True

    result = multilaterate(*PROBLEM, "halving", start=ranking.exact.y + 0.02, trace=True, tol=1e-9)
    curve = plots.plot_convergence([result, ranking["lm from lls"]], ax, "swing").lines[0]
    assert_allclose(curve.get_ydata(), 1 - curve.get_xdata())
    assert "Without the column swing: lm." in " ".join(words(ax))
    drawn = plots.plot_order([result, ranking["damped_newton from lls"]]).lines
    slopes = [np.polyfit(*np.log(each.get_xydata()[:4].T), 1)[0] for each in drawn]
    assert_allclose(slopes, [1, 2, 1, 2], atol=0.3)
    assert [each.get_label() for each in drawn[2:]] == ["order 1", "order 2"]


def test_a_table_draws_as_its_trace_does(ranking, ax):
    result = ranking["lm from lls"]
    plots.plot_convergence(result.trace.to_frame().assign(solver="lm", initializer="lls"), ax)
    lines = plots.plot_convergence(result, ax).lines
    assert_allclose(lines[0].get_xydata(), lines[3].get_xydata())


# Work


@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"plot_heatmap"}))
def test_solvers_of_whole_blocks_are_named_and_not_drawn(name, ranking, ax):
    getattr(plots, name)(ranking, ax=ax, **{"resolution": 5} if name == "plot_basins" else {})
    assert "Solvers of whole blocks, not drawn: exact." in " ".join(words(ax))
    assert colour("exact") not in [each.get_color() for each in ax.lines]


@pytest.mark.parametrize("by", ["iterations", "evaluations", "time"])
def test_a_profile_ranks_by_the_work_asked_for(by, ranking, ax):
    results = [r for r in ranking.values() if by == "time" or r.solver != "exact"]
    times = ranking.table["us_per_point"]
    work = {
        "iterations": [r.n_iter for r in results],
        "evaluations": [r.n_evals for r in results],
        "time": [[times[r.solver, r.initializer or "-"]] for r in results],
    }[by]
    work = np.where([r.reached(ranking.exact) for r in results], work, np.inf)
    curves = plots.plot_profiles(ranking, ax, by=by).lines
    for curve, own in zip(curves, work, strict=True):
        with np.errstate(invalid="ignore"):
            shares = [(own / work.min(axis=0) <= tau).mean() for tau in curve.get_xdata()]
        assert_allclose(curve.get_ydata(), shares)


def test_profiles_pool_the_points_of_comparisons(ranking, ax):
    other = compare(*plain.noisy_problem(2, noise=2), solvers="lm", initializers="random")
    curves = plots.plot_profiles([other, ranking], ax).lines
    small, large = (each.table["accurate"]["lm", "random"] for each in (other, ranking))
    assert len(curves) == 9 and small != large
    assert curves[0].get_ydata()[-1] == pytest.approx((20 * small + 60 * large) / 80)
    assert "In only some of them" in " ".join(words(ax))


def test_work_against_precision(ax):
    sweep = [compare(*PROBLEM, solvers="lm", initializers="lls", tol=t) for t in (1e-2, 0, 1e-1)]
    results, exact = [each["lm from lls"] for each in sweep], sweep[0].exact
    curve, rounded = plots.plot_work_precision(sweep, ax).lines
    loose = [(r.n_evals.mean(), np.sort(r.cost - exact.cost)[30]) for r in results[::-2]]
    assert_allclose(curve.get_xydata()[:2], loose)
    assert_allclose(rounded.get_xdata(), [results[1].n_evals.mean()])
    alike = plots.plot_work_precision(results, exact=exact).lines[0]
    assert_allclose(alike.get_xydata(), curve.get_xydata())
    assert "lowest found" in plots.plot_work_precision(results).get_ylabel()


def cells(ax):
    starts, solvers = (
        [label.get_text() for label in axis.get_ticklabels()] for axis in (ax.xaxis, ax.yaxis)
    )
    return {
        (solvers[t.get_position()[1]], starts[t.get_position()[0]]): t.get_text() for t in ax.texts
    }


def test_a_heat_map_has_the_tables_numbers(ranking, mixed, ax):
    shown = cells(plots.plot_heatmap(ranking, ax, "evaluations"))
    assert shown.pop(("exact\n(whole blocks)", "no start")) == "–" and len(shown) == 9
    for pair, text in shown.items():
        assert float(text) == pytest.approx(ranking.table["evaluations"][pair], rel=0.005)
    assert mixed.table["global_minimum"]["squared", "lm", "random"] == 1
    on_j = plots.plot_heatmap(mixed, column="global_minimum")
    assert cells(on_j) == {("lm", "random"): "100%"}
    assert plots.plot_heatmap(mixed.table).get_title() == "iterations on robust"


def test_cubics_row_is_in_the_heat_map_and_named_elsewhere(ax):
    X, Y, _ = plain.regression()
    model = MLMRegressor(20).fit(X, Y)
    found = compare(model, X, Y, solvers=["lm", "cubic"], initializers="lls")
    shown = cells(plots.plot_heatmap(found, column="rmse"))["cubic", "per target"]
    assert float(shown) == pytest.approx(found.table["rmse"]["cubic", "per target"], rel=1e-3)
    assert "only in the table: cubic." in " ".join(words(plots.plot_profiles(found, ax)))


# Looks


def test_a_crowded_plot_is_split_and_has_no_overlapping_bands(ranking, ax):
    panels = plots.plot_convergence(ranking).figure.axes
    assert [each.get_title() for each in panels] == ["from t_mean", "from random", "from lls"]
    assert {(len(each.lines), len(each.collections)) for each in panels} == {(9, 0)}
    assert len({each.get_ylim() for each in panels}) == 1
    panels = plots.plot_convergence(ranking, panels="pairing").figure.axes
    assert [len(each.collections) for each in panels] == [1] * 9
    assert len(plots.plot_profiles(ranking, panels=None).figure.axes) == 1


def test_every_part_has_a_look_of_its_own(python):
    assert len({colour(name) for name in SOLVERS.builtins}) == len(SOLVERS.builtins)
    starts = [*INITIALIZERS.builtins, "start"]
    assert len({look("lm", name)["linestyle"] for name in starts}) == len(starts)
    names = ["lm", "lm(a=1)", "mine", "mine #2", *(f"mine(a={a})" for a in range(20))]
    assert colours(names) == colours(reversed(names))
    assert len({colours(names)[name] for name in names}) == len(names)
    assert colours(["mine", "mine #2", "lm"])["mine #2"] == colour("mine #2")
    assert len({s["linestyle"] for s in looks(("lm", name) for name in names).values()}) == 24
    code = "from mlm_numba.plots.style import look; print(look('mine', 'ray'))"
    assert python("-c", code).stdout.strip() == str(look("mine", "ray"))


@pytest.mark.parametrize(
    "draw",
    [plots.plot_convergence, plots.plot_landscape, partial(plots.plot_order, panels="solver")],
)
def test_long_names_are_not_clipped(draw, ranking, ax):
    name = "_trust_region(first_radius=1.0, shrink=0.25, grow=2.0, label='$x^{$', rule='nocedal')"
    figure = draw([replace(r, solver=name + r.solver) for r in ranking.values()]).figure
    figure.canvas.draw()
    box = figure.get_tightbbox()
    assert (box.min >= 0).all() and (box.max <= figure.get_size_inches()).all()


def test_bad_arguments_are_named(ranking, ax):
    one = multilaterate(*MIRROR, "lm", trace=True, max_iter=1)
    for message, plot, results, arguments in [
        ("y must be one of .*distance_to_end", plots.plot_convergence, one, {"y": "gaps"}),
        ("needs the true answers", plots.plot_convergence, one, {"y": "error"}),
        ("x must be one of iteration, n_evals", plots.plot_convergence, one, {"x": "time"}),
        ("lacks the columns initializer", plots.plot_convergence, one.trace.to_frame(), {}),
        ("give no ax", plots.plot_iterations, one, {"panels": "solver"}),
        ("by must be one of", plots.plot_profiles, one, {"by": "speed"}),
        ("holds no time", plots.plot_profiles, one, {"by": "time"}),
        ("not a mixture", plots.plot_profiles, [one, ranking], {}),
        ("quantile must be", plots.plot_work_precision, one, {"quantile": 50}),
        ("No traced point converged", plots.plot_order, one, {}),
        ("what compare", plots.plot_heatmap, one, {}),
        ("column must be one of iterations", plots.plot_heatmap, ranking, {"column": "time"}),
    ]:
        with pytest.raises(ValueError, match=message):
            plot(results, ax, **arguments)
