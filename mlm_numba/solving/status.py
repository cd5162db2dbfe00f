"""Why a solver stopped. Kernels return these codes, and results turn them into names."""

CONVERGED, SADDLE, NOT_STATIONARY, SINGULAR, MAX_ITER, NON_FINITE = range(6)

MEANINGS = {
    "converged": "a minimum of J, local or global",
    "saddle": "a saddle point or a maximum of J",
    "not_stationary": "stopped where J still slopes",
    "singular": "the step's linear system had no solution",
    "max_iter": "ran out of iterations",
    "non_finite": "a distance is NaN, or J overflowed",
}
