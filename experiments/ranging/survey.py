"""Ranges from many scans to one set of anchors."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlm_numba.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Survey:
    """All lengths are in metres."""

    name: str
    anchors: Floats  # (K, L)
    ranges: Floats  # (n, K), NaN where an anchor was not heard
    truth: Floats | None = None  # (n, L), or (n, 2) if heights are unknown; NaN where not surveyed
    labels: dict[str, list[str]] = field(default_factory=dict)  # the columns that name the scans
    unit: float = 1.0  # of the anchors' file
    near: Floats | None = None  # for `locate`
    notes: tuple[str, ...] = ()  # how the files were read

    def __len__(self) -> int:
        return len(self.ranges)

    @property
    def n_heard(self) -> Ints:
        return np.isfinite(self.ranges).sum(axis=1)

    def select(self, rows: Ints) -> "Survey":
        truth = None if self.truth is None else self.truth[rows]
        return replace(self, ranges=self.ranges[rows], truth=truth, labels={})

    def scorable(self) -> "Survey":
        """The scans that heard an anchor and, if some have a true position, have one."""
        kept = self.n_heard > 0
        if self.truth is not None:
            kept &= np.isfinite(self.truth).all(axis=1)
        return self.select(np.flatnonzero(kept))

    def misfits(self, y: Floats) -> Floats:
        """The mean absolute residual of each scan at y."""
        residuals = np.abs(self.ranges - distances(y, self.anchors))
        with np.errstate(invalid="ignore"):  # NaN for a scan that heard nothing
            return residuals.sum(axis=1, where=np.isfinite(self.ranges)) / self.n_heard

    def errors(self, y: Floats) -> Floats:
        """The distances from the true positions or, without those, the misfits."""
        if self.truth is None:
            return self.misfits(y)
        return np.linalg.norm(y[:, : self.truth.shape[1]] - self.truth, axis=1)

    def summary(self) -> str:
        size, n_axes = self.anchors.shape
        heard = " to ".join(map(str, sorted({self.n_heard.min(), self.n_heard.max()})))
        heading = f"{self.name}: {len(self):,} scans hear {heard} of {size} anchors in {n_axes}-D"
        notes = list(self.notes)
        if self.truth is not None and self.truth.shape[1] < n_axes:
            notes.append("The true positions have no z, so errors are horizontal.")
        if left_out := len(self) - len(self.scorable()):
            notes.append(f"{left_out:,} scans have no range or no true position, and get no score.")
        return "\n  ".join([heading, *notes])


def distances(y: Floats, anchors: Floats) -> Floats:
    return np.linalg.norm(y[:, None] - anchors, axis=2)


def sample(n: int, size: int, seed: int = 0) -> Ints:
    """At most `size` of n rows, in order."""
    return np.sort(np.random.default_rng(seed).permutation(n)[:size])
