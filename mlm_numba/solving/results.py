"""What a solve returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mlm_numba.arrays import Bools, Floats, Ints
from mlm_numba.solving import status
from mlm_numba.solving.method import Method
from mlm_numba.solving.traces import Trace

if TYPE_CHECKING:
    import pandas as pd

GLOBAL_GAP = 1e-6
_STATUS_NAMES = np.array(list(status.MEANINGS))


@dataclass(repr=False, eq=False)
class Result:
    """Answers with their diagnostics, one per point; (n, L) under `cubic` with several targets.

    Attributes
    ----------
    y : the answers, in the user's units.
    cost : the objective at the answer. From an estimator, it is in scaled units.
    n_iter : steps tried, rejected ones included.
    n_evals : evaluations of the objective by an iterative solver, line searches included.
    converged : whether the answer is a minimum, local or global.
    status : why the solver stopped, by name; `codes` holds the same as integers.
    ambiguous : whether the global minimum is a mirror pair or a continuum, or gaps have left too
        few distances.
    solver, initializer, objective : the names of what ran.
    trace : the iterations, if they were asked for.
    ends : under `multistart`, a `Result` for each start.
    """

    y: Floats
    cost: Floats
    n_iter: Ints
    n_evals: Ints
    codes: np.ndarray
    ambiguous: Bools
    cost_unit: Floats  # K ρ⁴ for J, where ρ is the references' RMS radius; its like for the others
    solver: str
    initializer: str | None
    objective: str
    trace: Trace | None = None
    ends: list[Result] = field(default_factory=list)
    find_eigenvalues: Callable[[Result], Floats] | None = None  # it holds on to the queries

    @classmethod
    def empty(cls, n: int, n_targets: int, method: Method, per_target: bool = False) -> Result:
        shape = (n, n_targets) if per_target else n
        return cls(
            np.empty((n, n_targets)),
            np.empty(shape),
            np.zeros(shape, np.intp),
            np.zeros(shape, np.intp),
            np.zeros(shape, np.int8),
            np.empty(shape, bool),
            np.empty(shape),
            method.solver.name,
            method.initializer_name,
            method.objective.name,
        )

    @classmethod
    def unsolved(cls, y: Floats, name: str) -> Result:
        """For answers (n, L) that no objective was minimised for, which therefore have no cost."""
        shape = y.shape if y.shape[1] > 1 else len(y)
        return cls(
            y, np.full(shape, np.nan), np.zeros(shape, np.intp), np.zeros(shape, np.intp),
            np.full(shape, status.CONVERGED, np.int8), np.zeros(shape, bool), np.ones(shape),
            name, None, "squared", find_eigenvalues=lambda result: np.full(y.shape, np.nan),
        )  # fmt: skip

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return (
            self.y,
            self.cost,
            self.n_iter,
            self.n_evals,
            self.codes,
            self.ambiguous,
            self.cost_unit,
        )

    @property
    def outcome(self) -> status.Outcome:
        return status.Outcome(self.n_iter, self.n_evals, self.codes, self.cost, self.cost_unit)

    def with_arrays(self, change: Callable[[np.ndarray], np.ndarray]) -> Result:
        """With a view of each of its arrays, through which part of it can be filled."""
        y, cost, n_iter, n_evals, codes, ambiguous, cost_unit = map(change, self.arrays)
        names = self.solver, self.initializer, self.objective
        return Result(y, cost, n_iter, n_evals, codes, ambiguous, cost_unit, *names)

    @cached_property
    def hessian_eigenvalues(self) -> Floats:
        """Those of the objective at each answer, ascending, in the units of `cost`.

        They are worked out when first read, from the queries that the solve was given.
        """
        if self.find_eigenvalues is None:
            raise ValueError("Read hessian_eigenvalues before a result is pickled or copied.")
        return self.find_eigenvalues(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"find_eigenvalues": None}

    @property
    def _is_unsolved(self) -> bool:
        return bool(self.cost.size and (np.isnan(self.cost) & self.converged).all())

    @property
    def converged(self) -> Bools:
        return self.codes == status.CONVERGED

    @property
    def status(self) -> np.ndarray:
        return _STATUS_NAMES[self.codes]

    @property
    def label(self) -> str:
        start = f" from {self.initializer}" if self.initializer else ""
        return (
            self.solver + start + ("" if self.objective == "squared" else f" on {self.objective}")
        )

    def reached(self, best: Result) -> Bools:
        """Which points came within 1e-6 K ρ⁴ of the cost in `best`: `exact`'s, or `best_known`'s.

        On real data, stopping early in the right basin leaves about 1e-9 of K ρ⁴, where ρ is the
        references' RMS radius, and a wrong basin 1e-5 or more.
        """
        if (self.cost.shape, self.objective) != (best.cost.shape, best.objective):
            raise ValueError(
                f"{self.label} and {best.label}, with costs of shape {self.cost.shape} and "
                f"{best.cost.shape}, did not solve the same problems."
            )
        if self._is_unsolved:
            raise ValueError(
                f"The {self.solver} minimises nothing. Name a solver, such as 'cubic'."
            )
        return self.cost - best.cost <= GLOBAL_GAP * self.cost_unit

    def to_frame(self) -> pd.DataFrame:
        """The diagnostics, a row per point, or per point and target where they differ."""
        import pandas as pd

        names = ("cost", "n_iter", "n_evals", "converged", "status", "ambiguous")
        index = pd.RangeIndex(len(self.cost), name="point")
        if self.cost.ndim == 2:
            levels = [index, range(self.cost.shape[1])]
            index = pd.MultiIndex.from_product(levels, names=["point", "target"])
        return pd.DataFrame({name: getattr(self, name).ravel() for name in names}, index)

    def __repr__(self) -> str:
        each = f" × {self.cost.shape[1]} targets" if self.cost.ndim == 2 else ""
        lines = [f"Result of {self.label}: {len(self.y):,} points{each}"]
        if self._is_unsolved:
            return f"{lines[0]}\n  No solver ran. Name one, such as 'cubic', for diagnostics."
        counts = np.bincount(self.codes.ravel(), minlength=len(status.MEANINGS))
        for count, (name, meaning) in zip(counts, status.MEANINGS.items(), strict=True):
            if count:
                lines.append(f"  {name:<15}{count:,} ({count / self.codes.size:.1%}): {meaning}")
        if self.ambiguous.any():
            lines.append(f"  {'ambiguous':<15}{self.ambiguous.sum():,}: several answers fit")
        if self.n_iter.any():
            slowest = np.unravel_index(self.n_iter.argmax(), self.n_iter.shape)[0]
            most = f"most {self.n_iter.max()} (point {slowest})"
            lines.append(f"  {'iterations':<15}median {np.median(self.n_iter):g}, {most}")
        if len(cost := self.cost[np.isfinite(self.cost)]):
            lines.append(f"  {'cost':<15}median {np.median(cost):.4g}, largest {cost.max():.4g}")
        if self.trace is not None:
            lines.append(f"  {self.trace!r}")
        return "\n".join(lines)
