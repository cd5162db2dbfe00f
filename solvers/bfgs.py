from mlm_numba.arrays import Floats
from mlm_numba.registry import register_solver
from mlm_numba.runtime.jit import inner_kernel
from mlm_numba.steps import Point, backtrack, dot


@register_solver("bfgs", memory=lambda L: L * L + 3 * L)
@inner_kernel
def bfgs(point: Point, s: Floats) -> tuple[float, bool]:
    """BFGS with a line search: s = −H g, where H learns the inverse Hessian from the gradients.

    With the last step p and the change y in the gradient, H ← (I − ρ p yᵀ) H (I − ρ y pᵀ) + ρ p pᵀ
    for ρ = 1 / p·y. Where p·y is not positive, H starts again from a multiple of the identity.
    """
    g, memory, L = point.gradient, point.memory, len(s)
    p, y, Hy, H = memory[:L], memory[L : 2 * L], memory[2 * L : 3 * L], memory[3 * L :]
    for i in range(L):
        y[i] = g[i] - y[i]  # it held the last gradient
    py = dot(p, y)
    if py <= 0 or point.iteration == 1:
        # Along negative curvature, the step may be twice as long as the last.
        length = 2 * dot(p, p) ** 0.5 if point.iteration else 0.5
        scale = py / dot(y, y) if py > 0 else length / max(dot(g, g) ** 0.5, 1e-300)
        for i in range(L * L):
            H[i] = scale if i % (L + 1) == 0 else 0.0
    if py > 0:
        for i in range(L):
            Hy[i] = dot(H[i * L : (i + 1) * L], y)
        stretch = 1 + dot(y, Hy) / py
        for i in range(L):
            for j in range(L):
                H[i * L + j] += (stretch * p[i] * p[j] - Hy[i] * p[j] - p[i] * Hy[j]) / py
    for i in range(L):
        s[i] = -dot(H[i * L : (i + 1) * L], g)
    accepted = backtrack(point, s)
    for i in range(L):
        p[i], y[i] = s[i], g[i]
    return 0.0, accepted
