"""One estimator's scores over those of others, by data set and over all of them."""

import numpy as np
import pandas as pd

ROUNDING = 1e-12  # a smaller score is zero


def ratios(
    scores: pd.DataFrame, ours: str, others: list[str], more_is_better: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """A column for each of `others`, and a note for each whose summary leaves out some sets.

    `scores` has a column per estimator, and a row per data set and split, in two index levels.
    """
    columns, notes = {}, []
    for other in others:
        # A split on which one of the two failed must not count for the other.
        means = scores[[ours, other]].dropna().groupby(level=0, sort=False).mean()
        means = means.mask(means < ROUNDING, 0)
        each = means[ours] / means[other]
        usable, finite = (each > 0) & np.isfinite(each), means[np.isfinite(means).all(axis=1)]
        summary = {
            "geometric mean": np.exp(np.log(each[usable]).mean()),
            "median": each.dropna().median(),
            "worst": each.min() if more_is_better else each.max(),
            "ratio of means": (finite[[ours]].mean() / finite[other].mean()).item(),
        }
        by_set = each.reindex(scores.index.unique(0))
        columns[other] = pd.concat([by_set, pd.Series(summary)])
        if left_out := list(by_set.index.difference(each.index[usable], sort=False)):
            notes.append(
                f"The geometric mean against {other} leaves out {'; '.join(left_out)}: "
                "a score is zero, infinite or absent."
            )
    return pd.DataFrame(columns), notes
