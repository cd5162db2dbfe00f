"""Find the weights, β and γ whose held-out residuals are least, by damped Gauss-Newton steps.

The loss is n log Σ √(‖r‖² + s²), where s is the residuals' RMS: squares would let a few wild
rows shape the distance. The parameters θ are each log weight's offset from a common level,
then that level, β and log γ. A penalty keeps the offsets at 0 unless the rows say otherwise.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlm_numba.arrays import Floats
from mlm_numba.tuning.block import Block, BlockModel, Kernel
from mlm_numba.tuning.points import as_evidence

OFFSETS, SHAPE = slice(-3), slice(-3, None)  # of θ; the shape is the level, β and log γ
BETA, LOG_SMOOTHING = -2, -1

PENALTY = 1.5  # times √(1 + offset²) − 1
USUAL = np.array([0.0, 0.3, -2.3])  # the level, β and log γ start here
STIFFNESS = np.array([0.1, 1.0, 0.0])  # and are held there so weakly
LEAST_SMOOTHING = 1e-10  # of a typical distance; rounding would swamp less
LONGEST_STEP = 3.0  # in a logarithm, and a third of that in β
HIGHEST_EXPONENT = 1.94  # squared distances have too low a rank to fit anything but a plane
ENOUGH = 0.5  # a step that promises less is not taken


@dataclass(frozen=True, eq=False)
class Family:
    """The kernels that θ can stand for."""

    base: Floats  # the weights where θ is 0, with which a typical S is 1
    offset: float
    low: tuple[float, float, float]  # bounds on the level, β and log γ
    high: tuple[float, float, float]
    kept: Floats | None = None  # all of θ but log γ, once the distance is settled

    @classmethod
    def smooth(cls, base: Floats) -> "Family":
        return cls(base, 1.0, (-7, -3, -25), (7, 0.97, 8))

    @classmethod
    def powers(
        cls, base: Floats, exponent: float | None, most: float = HIGHEST_EXPONENT
    ) -> "Family":
        """D is a power of √S. The level would only scale it, as γ does."""
        low, high = (min(0.4, most), most) if exponent is None else (exponent, exponent)
        return cls(base, 0.0, (0, low / 2, -25), (0, high / 2, 8))

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        if self.kept is not None:
            return np.r_[self.kept, self.low[-1]], np.r_[self.kept, self.high[-1]]
        reach = np.full(len(self.base), 12.0 if len(self.base) > 1 else 0.0)
        return np.r_[-reach, self.low], np.r_[reach, self.high]

    @property
    def start(self) -> Floats:
        return np.clip(np.r_[np.zeros(len(self.base)), USUAL], *self.bounds)

    def kernel(self, theta: Floats) -> Kernel:
        level, beta, log_smoothing = theta[SHAPE]
        sizes = np.exp(level + theta[OFFSETS])
        beta = np.copysign(max(abs(beta), 1e-4), beta)
        typical = ((self.offset + sizes.mean()) ** beta - self.offset) / beta
        smoothing = np.exp(log_smoothing) + LEAST_SMOOTHING * typical
        return Kernel(self.base * sizes, self.offset, float(beta), float(smoothing))


class Linearised(NamedTuple):
    gradient: Floats
    jacobian: Floats  # JᵀJ is about the loss's Hessian
    curvatures: Floats  # the penalty's


class Trial:
    """One θ on some blocks. Raises LinAlgError where a block has no model."""

    def __init__(self, family: Family, theta: Floats, blocks: list[Block]) -> None:
        self.family, self.theta, self.blocks = family, theta, blocks
        weights = as_evidence(np.concatenate([block.points.weights for block in blocks]))
        # γ is per unit of weight, and θ should not depend on that unit.
        kernel = family.kernel(theta)
        self.kernel = kernel._replace(smoothing=kernel.smoothing * weights.mean())
        self.models = [BlockModel(block, self.kernel) for block in blocks]
        self.shares = weights / weights.sum()
        self.n = 1 / (self.shares @ self.shares)
        self.residuals = np.vstack([model.residuals for model in self.models])
        squares = (self.residuals**2).sum(axis=1) + 1e-30
        self.mean_square = self.shares @ squares
        self.sizes = np.sqrt(squares + self.mean_square)
        self.loss = self.n * np.log(self.shares @ self.sizes)
        penalty = PENALTY * (np.hypot(1, theta[OFFSETS]) - 1).sum()
        self.value = self.loss + penalty + STIFFNESS @ (theta[SHAPE] - USUAL) ** 2 / 2

    @cached_property
    def linearised(self) -> Linearised:
        rates = self.n * self.shares / self.sizes / (self.shares @ self.sizes)
        pull = (rates + rates.sum() * self.shares)[:, None] * self.residuals
        # One combination of the targets stands for all in the Hessian.
        mix = np.random.default_rng(0).normal(size=pull.shape[1])
        mix /= np.sqrt(self.shares @ (self.residuals @ mix) ** 2 + 1e-30)
        ends = np.cumsum([len(model.a) for model in self.models])
        pulls = np.split(pull, ends[:-1])
        each = [model.derivatives(p, mix) for model, p in zip(self.models, pulls, strict=True)]
        gradient = _with_level(np.sum([gradient for gradient, _ in each], axis=0))
        J = _with_level(np.vstack([J for _, J in each])) * np.sqrt(self.n * self.shares)[:, None]
        # J lacks the change in B, which mostly scales all residuals alike. So J is wrong along
        # them, where the gradient is right.
        along = (self.residuals @ mix * np.sqrt(self.shares))[:, None]
        J += along * (gradient / np.sqrt(self.n) - along.T @ J)

        offsets = self.theta[OFFSETS]
        curvatures = np.r_[PENALTY / np.hypot(1, offsets), STIFFNESS]
        return Linearised(
            gradient + curvatures * np.r_[offsets, self.theta[SHAPE] - USUAL], J, curvatures
        )

    def varied(self, beta: float, smoothing_factor: float) -> "Trial":
        """With the nearest β that the family has, and with more smoothing if it needs that."""
        theta, (low, high) = self.theta.copy(), self.family.bounds
        theta[BETA] = np.clip(beta, low[BETA], high[BETA])
        theta[LOG_SMOOTHING] += np.log(smoothing_factor)
        return _first_trial(self.family, theta, self.blocks)

    def n_parameters(self) -> float:
        """How many the rows have settled, where the penalty has settled the rest."""
        _, J, curvatures = self.linearised
        J = J / np.sqrt(curvatures + 0.1)
        squares = np.linalg.eigvalsh(J.T @ J if len(J) > J.shape[1] else J @ J.T).clip(0)
        return float((squares / (1 + squares)).sum())


def search(family: Family, theta: Floats, blocks: list[Block], n_steps: int) -> Trial:
    low, high = family.bounds
    lengths = np.r_[np.ones(len(theta) - 2), 3, 1]
    best, damping = _first_trial(family, theta, blocks), 0.1
    for _ in range(n_steps):
        gradient, J, curvatures = best.linearised
        free = np.where(gradient > 0, best.theta > low, best.theta < high)
        step, stiffness = np.zeros(len(theta)), curvatures + damping * lengths**2
        step[free] = -_solve_ridge(J[:, free], stiffness[free], gradient[free])
        if -gradient @ step / 2 < ENOUGH:
            break
        step /= max(abs(step * lengths).max() / LONGEST_STEP, 1)
        try:
            trial = Trial(family, np.clip(best.theta + step, low, high), blocks)
        except np.linalg.LinAlgError:
            trial = best
        if trial.value < best.value:
            best, damping = trial, damping / 3
        else:
            damping = max(8 * damping, 1)
    return best


def _first_trial(family: Family, theta: Floats, blocks: list[Block]) -> Trial:
    """Enough smoothing gives any distance a model."""
    for log_smoothing in np.arange(min(theta[LOG_SMOOTHING], 40), 41, 2):
        with suppress(np.linalg.LinAlgError):
            return Trial(family, np.r_[theta[:LOG_SMOOTHING], log_smoothing], blocks)
    raise ValueError(
        "The distances among the rows overflow. Give X or input_weights smaller units."
    )


def _with_level(derivatives: Floats) -> Floats:
    """Those by each log weight, β and log γ, with the one by the level put in."""
    return np.insert(derivatives, -2, derivatives[..., :-2].sum(axis=-1), axis=-1)


def _solve_ridge(J: Floats, diagonal: Floats, right: Floats) -> Floats:
    """(JᵀJ + diagonal)⁻¹ right, through the smaller of J's two Gram matrices."""
    roots = np.sqrt(diagonal)
    J, right = J / roots, right / roots
    if len(J) > J.shape[1]:
        return np.linalg.solve(J.T @ J + np.eye(len(right)), right) / roots
    return (right - J.T @ np.linalg.solve(J @ J.T + np.eye(len(J)), J @ right)) / roots
