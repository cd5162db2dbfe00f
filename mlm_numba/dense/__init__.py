"""Any objective, with weights and gaps, as a sum over the references.

With n_k = (y − t_k) / d_k, the sum F = Σ w f(d_k, δ_k) has

    ∇F = Σ w f′ n        ∇²F = μ I + A        μ = Σ w f′ / d        A = Σ w (f″ − f′ / d) n nᵀ

J's reduced problem has the same shape, so one step serves both. Here an iteration costs O(K L²).
"""
