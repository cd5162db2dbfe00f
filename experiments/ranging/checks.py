"""Mistakes that leave a user's files readable: a sentinel taken for a range, or a wrong unit."""

import re
from dataclasses import replace

import numpy as np

from experiments.ranging.headers import UNITS
from experiments.ranging.survey import Survey, distances, sample
from mlm_numba import locate
from mlm_numba.arrays import Floats

# Misfits, as shares of the anchors' spread: above the first, other units are tried. The public
# sets have 0.07 to 0.2.
DOUBTFUL, HOPELESS = 0.1, 0.5
FACTORS = sorted({size**power for size in UNITS.values() for power in (1, -1)} - {1.0})
SENTINEL = re.compile(r"0|-0*\.?0*1|-?(0\.)?(9\.?){3,}0*|6\.?5\.?5\.?3\.?5")  # in any unit
OVERRIDE = "If the files are right, give --unchecked."


def check(survey: Survey) -> None:
    _refuse_sentinels(survey.ranges[np.isfinite(survey.ranges)])
    survey = survey.select(np.flatnonzero(survey.n_heard > 1))
    if len(survey):
        _refuse_misfit(survey.select(sample(len(survey), 200)))
        _refuse_stray_truth(survey.scorable())


def _refuse_sentinels(ranges: Floats) -> None:
    """A value that no distance has, or one far above the rest, that keeps coming up."""
    values, counts = np.unique(ranges, return_counts=True)
    is_odd = (values <= 0) | (values > 2 * np.quantile(values, 0.9, method="lower"))
    suspects = np.flatnonzero(is_odd & (counts >= 0.005 * len(ranges)))
    for at in suspects[np.argsort(-counts[suspects])]:
        if counts[at] > 1 or SENTINEL.fullmatch(f"{values[at]:g}"):
            raise ValueError(
                f"{counts[at]:,} of the ranges are exactly {values[at]:g} m. If that means not "
                f"heard, list it in --na-values as the file writes it. {OVERRIDE}"
            )


def _refuse_misfit(survey: Survey) -> None:
    def misfit(factor: float) -> float:
        scaled = replace(survey, ranges=factor * survey.ranges)
        return _relative(scaled.misfits(locate(scaled.anchors, scaled.ranges).y), survey)

    if (as_given := misfit(1)) < DOUBTFUL:
        return
    least, factor = min((misfit(factor), factor) for factor in FACTORS)
    problem = (
        f"The ranges do not fit the anchors' layout: the median range is "
        f"{np.nanmedian(survey.ranges):.4g} m, and the anchors span "
        f"{np.ptp(survey.anchors, axis=0).max():.4g} m."
    )
    if least < min(as_given / 3, HOPELESS):
        raise ValueError(
            f"{problem} They would fit if multiplied by {factor:.4g}: state the units, as in "
            f"--range-unit mm or --anchor-unit ft. {OVERRIDE}"
        )
    if as_given > HOPELESS:
        raise ValueError(
            f"{problem} Check --range-unit, --na-values and which column is whose. {OVERRIDE}"
        )


def _refuse_stray_truth(survey: Survey) -> None:
    if survey.truth is None or not len(survey):
        return
    errors = survey.errors(locate(survey.anchors, survey.ranges).y)
    # Not the errors alone: a mirror image is far off, though the truth fits the ranges.
    flat = replace(survey, anchors=survey.anchors[:, : survey.truth.shape[1]])
    if _relative(np.fmin(errors, flat.misfits(survey.truth)), survey) > HOPELESS:
        raise ValueError(
            f"The true positions do not fit the ranges: they are typically {np.median(errors):.4g} "
            f"m off. Give them the anchors' axes, and their unit as in x_mm. {OVERRIDE}"
        )


def _relative(lengths: Floats, survey: Survey) -> float:
    """The median over scans, in units of the RMS radius of the anchors that each heard."""
    heard = np.isfinite(survey.ranges)
    centres = heard @ survey.anchors / survey.n_heard[:, None]
    radii = np.sqrt(np.mean(distances(centres, survey.anchors) ** 2, axis=1, where=heard))
    with np.errstate(divide="ignore"):  # anchors may share a place
        return float(np.median(lengths / radii))
