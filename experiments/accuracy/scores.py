"""Scores of intervals, classes and labels on a split's test rows."""

from typing import Any

import numpy as np
from sklearn import metrics

from experiments.common.protocol import Split
from mlm_numba.arrays import Floats


def interval_scores(
    split: Split, lower: Floats, upper: Floats, coverage: float
) -> dict[str, float]:
    """The interval score is the width, plus 2 / (1 − coverage) times the size of a miss."""
    # A constant target is covered for free, which would flatter every model.
    both = np.vstack([split.Y, split.Y_test])
    scored = ~np.isnan(split.Y_test) & (np.nanmax(both, axis=0) > np.nanmin(both, axis=0))
    if not scored.any():
        return {"coverage": np.nan, "interval_score": np.nan}
    y, lower, upper = (each.reshape(scored.shape)[scored] for each in (split.Y_test, lower, upper))
    # Written out, since scikit-learn's pinball loss refuses an infinite bound.
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    score = upper - lower + 2 / (1 - coverage) * miss
    return {"coverage": np.mean(miss == 0), "interval_score": score.mean()}


def class_scores(model: Any, split: Split) -> dict[str, float]:
    """A row whose class was not in training is an error, and has no part in the log loss.

    Every model gives that class no probability, so its loss would only measure the clipping.
    """
    y, classes = split.Y_test[:, 0], np.unique(split.Y)
    seen = np.isin(y, classes)
    error_rate = metrics.zero_one_loss(y, model.predict(split.X_test).ravel())
    log_loss = np.nan
    if hasattr(model, "predict_proba") and len(classes) > 1 and seen.any():
        probabilities = model.predict_proba(split.X_test[seen])
        log_loss = metrics.log_loss(y[seen], probabilities, labels=classes)
    return {"error_rate": error_rate, "log_loss": log_loss, "unseen_rows": (~seen).sum()}


def label_scores(model: Any, split: Split) -> dict[str, float]:
    Y, scores = split.Y_test, model.decision_function(split.X_test)
    # scikit-learn would count a row with no label, or with all, as perfectly ranked.
    ranked = Y.any(axis=1) & ~Y.all(axis=1)
    loss = metrics.label_ranking_loss(Y[ranked], scores[ranked]) if ranked.any() else np.nan
    return {
        "ranking_loss": loss,
        "micro_f1": _micro_f1(Y, model.predict(split.X_test)),
        "micro_f1_matched": _micro_f1(Y, _highest(scores, split.Y.mean())),
        "unseen_rows": Y[:, ~split.Y.any(axis=0)].any(axis=1).sum(),
    }


def _micro_f1(Y: np.ndarray, predicted: np.ndarray) -> float:
    return metrics.f1_score(Y, predicted, average="micro", zero_division=np.nan)


def _highest(scores: Floats, share: float) -> np.ndarray:
    """The scores above one cut, as near to this share of them as ties allow."""
    cuts, counts = np.unique(scores, return_counts=True)
    shares_above = 1 - np.cumsum(counts) / scores.size
    return scores > cuts[np.abs(shares_above - share).argmin()]
