from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mlm_numba.arrays import Floats, InputError, seen_means
from mlm_numba.distances.esd import ESD
from mlm_numba.euclidean import euclidean
from mlm_numba.missing.model import Components
from mlm_numba.registry import register_distance


@register_distance("euclidean", checked=False)
@dataclass(eq=False)
class Euclidean:
    """The straight-line distance. With impute="mean" or "em", gaps are filled first.

    "em" takes the conditional means that `esd` does, so the two differ only by the variances.
    """

    impute: str | None = None
    n_components: Components = "auto"
    filler: "Floats | ESD | None" = field(default=None, init=False)  # the columns' means, or EM's

    def __post_init__(self) -> None:
        if self.impute not in (None, "mean", "em"):
            raise InputError(f"impute must be 'mean', 'em' or None, got {self.impute!r}.")

    def fit(self, X: Floats) -> Self:
        if self.impute == "em":
            self.filler = ESD(self.n_components).fit(X)
        elif self.impute == "mean":
            self.filler = seen_means(X, ~np.isnan(X))
        else:
            self.embed(X)
        return self

    def embed(self, X: Floats) -> Floats:
        if not (gaps := np.isnan(X)).any():
            return X
        if self.filler is None:
            raise InputError(
                "X contains NaN, which distance='euclidean' cannot take. Use distance='esd', "
                "which the default does, or \"euclidean(impute='mean')\"."
            )
        if isinstance(self.filler, ESD):
            return self.filler.embed(X)[:, :-1]
        return np.where(gaps, self.filler, X)

    def moments(self, X: Floats) -> tuple[Floats, None]:
        """As those of `ESD`, but what fills a gap is taken for certain."""
        return self.embed(X), None

    def pairwise(self, A: Floats, B: Floats) -> Floats:
        return euclidean(A, B)

    def rescaled(self, factors: Floats) -> "Euclidean":
        other = Euclidean(self.impute, self.n_components)
        if isinstance(self.filler, ESD):
            other.filler = self.filler.rescaled(factors)
        elif self.filler is not None:
            other.filler = self.filler * factors
        return other
