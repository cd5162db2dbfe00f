"""The studies' tests, profiles and LaTeX, against plain computations."""

import shutil
import string
import subprocess
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from experiments.common.latex import escape, latex_table
from experiments.common.statistics import blocks_needed, holm, judge, wilcoxon
from experiments.convergence.figures import median_curve
from experiments.convergence.points import TAUS, solved_within
from experiments.convergence.tables import with_error


def test_holm_rejects_what_the_step_down_procedure_does():
    p = np.append(np.random.default_rng(0).random(9) ** 4, [0.01, 0.01, 1])
    for alpha in np.geomspace(1e-4, 0.99, 60):
        rejected = []
        for done, index in enumerate(np.argsort(p)):
            if p[index] > alpha / (len(p) - done):
                break
            rejected.append(index)
        assert set(np.flatnonzero(holm(p) <= alpha)) == set(rejected)
    assert_allclose(holm([0.04, 0.01, 0.03, 0.9]), [0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    "differences", [[1, 2, -3, 4, 5, 6], [1, 1, -1, 2, 2, 0, 3], [2] * 7, [0, 0, 0], [0, 5]]
)
def test_wilcoxon_counts_every_choice_of_signs(differences):
    found = np.array([each for each in differences if each], float)
    ranks = stats.rankdata(np.abs(found))
    sums = [abs(ranks @ signs) for signs in product([-1, 1], repeat=len(found))]
    expected = np.mean(np.array(sums) >= abs(ranks @ np.sign(found)))
    assert wilcoxon(np.array(differences, float)) == pytest.approx(expected)


def test_ranks_and_tests_are_scipys():
    scores = pd.DataFrame(np.random.default_rng(1).random((12, 3)) + [0, 1, 0.2], columns=[*"abc"])
    verdict = judge(scores)
    assert_allclose(verdict.ranks, stats.rankdata(scores, axis=1).mean(axis=0))
    assert verdict.friedman == pytest.approx(stats.friedmanchisquare(*scores.T.values).pvalue)
    expected = [stats.wilcoxon(scores[a], scores[b]).pvalue for a, b in ("ab", "ac", "bc")]
    assert_allclose(verdict.pairs["p"], expected)
    assert verdict.control == "a" and verdict.pairs["wins"][0] == 12
    assert_allclose(verdict.against_control()[["b", "c"]], holm(expected)[:2])
    assert list(judge(scores, "b").pairs["against"]) == ["b", "b"]


@pytest.mark.filterwarnings("error")
def test_methods_that_differ_by_rounding_are_tied():
    verdict = judge(pd.DataFrame({"a": [0.3] * 8, "b": [0.1 + 0.2] * 8, "c": [0.3] * 8}))
    assert verdict.friedman == 1 and set(verdict.ranks) == {2}
    assert set(verdict.pairs["p_holm"]) == {1} and set(verdict.pairs["ties"]) == {8}


@pytest.mark.parametrize("n_pairs", [1, 3, 29, 435])
def test_the_blocks_needed_are_the_fewest_that_can_be_significant(n_pairs):
    n = blocks_needed(n_pairs)
    enough, too_few = (n_pairs * wilcoxon(np.arange(1.0, m + 1)) for m in (n, n - 1))
    assert enough < 0.05 <= too_few


def test_a_runaway_ranks_last_and_ties_no_others():
    scores = pd.DataFrame({"a": [0.1] * 7, "b": 0.11, "c": 1e40, "d": np.inf, "e": np.inf})
    verdict = judge(scores)
    assert list(verdict.ranks) == [1, 2, 3, 4.5, 4.5]
    assert list(verdict.pairs["p"]) == [2 / 2**7] * 9 + [1]


def test_a_profile_counts_failures():
    solved = solved_within(np.array([[1, 4, np.inf, np.inf], [2, 1, 3, np.inf]]))
    at = np.searchsorted(TAUS, [1, 2, 4, np.inf])
    assert_allclose(solved[:, at], [[0.25, 0.25, 0.5, 0.5], [0.5, 0.75, 0.75, 0.75]])


def test_a_curve_ends_when_half_the_points_have_stopped():
    rows = [(p, i, 10.0**-i) for p, length in enumerate([2, 3, 9]) for i in range(length)]
    curve = median_curve(pd.DataFrame(rows, columns=["point", "iteration", "gap"]))
    assert_allclose(curve, [1, 0.1, 0.01])


def test_a_mean_is_rounded_by_its_error():
    cases = (12.3456, 0.234), (1, 0), (5, np.nan), (np.nan, np.nan), (np.inf, np.nan)
    assert [with_error(*case) for case in cases] == ["12.35 ± 0.23", "1 ± 0", "5", "-", "inf"]


def test_latex_escapes():
    assert escape("#$%&_{}") == r"\#\$\%\&\_\{\}"
    assert escape(r"\input{x}") == r"\textbackslash{}input\{x\}"
    assert escape("[a]*--\n\nλΔ") == r"{[}a{]}{*}-{}- $\lambda$$\Delta$"
    assert not set("~^<>|\"'`") & set(escape("~^<>|\"'`"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(tmp_path):
    names = [*string.punctuation, string.punctuation, "é ± µ αλωΓΩ"]
    table = latex_table(pd.DataFrame({"a_b": names}, names), string.punctuation)
    start = r"\documentclass{article}\usepackage{graphicx}\begin{document}"
    (tmp_path / "t.tex").write_text(start + table + r"\end{document}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "t.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
