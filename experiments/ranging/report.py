"""The printed rankings, and the positions for a user's files."""

import warnings

import numpy as np
import pandas as pd

from experiments.common.output import show
from experiments.ranging.study import MEASURES, NAMES
from experiments.ranging.survey import Survey
from mlm_numba import locate

LEGEND = """
global_minimum is the share of scans at the global minimum of J. Other objectives have no
certificate, so best_known is the share at the best known value. p90 is the 90th percentile."""
NO_TRUTH = """
There are no true positions, so this is by each scan's mean absolute residual, in m. A closer fit
to the ranges need not be a better position."""


def show_ranking(survey: Survey, table: pd.DataFrame) -> None:
    for n_scans, rows in table.groupby("scans", sort=False):
        if n_scans != len(survey):
            title = f"SciPy ran on a fixed sample of {n_scans:,} scans; all of these rows use it."
        elif survey.truth is None:
            title = f"{n_scans:,} scans, best first.{NO_TRUTH}"
        else:
            title = f"position error in m on {n_scans:,} scans, best first."
        ranking = rows.set_index(NAMES)[MEASURES].dropna(axis=1, how="all")
        with pd.option_context("display.multi_sparse", False):  # the order is not the index's
            show(f"{survey.name}: {title}", ranking)


def positions(survey: Survey) -> pd.DataFrame:
    """`locate`'s answer for every scan, in the unit of the anchors' file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* answers are NaN")  # the summary counts those scans
        fix = locate(survey.anchors, survey.ranges, near=survey.near)
    axes = "xyz"[: fix.y.shape[1]]
    deviations = np.sqrt(np.diagonal(fix.covariance, axis1=1, axis2=2))
    lengths = dict(zip(axes, fix.y.T, strict=True))
    lengths |= {f"sd_{axis}": each for axis, each in zip(axes, deviations.T, strict=True)}
    lengths["residual"] = survey.misfits(fix.y)
    if survey.truth is not None:
        lengths["error"] = survey.errors(fix.y)
    table = pd.DataFrame(survey.labels or {"scan": [str(q + 1) for q in range(len(survey))]})
    # A label's header is the user's text, and may start like a formula.
    table = table.rename(columns=lambda header: header.lstrip("=+-@ "))
    table = table.assign(**{name: each / survey.unit for name, each in lengths.items()})
    return table.assign(heard=survey.n_heard, ambiguous=fix.ambiguous)
