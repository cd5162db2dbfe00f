"""Which solvers and initialisers take part in a comparison, each under a name of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlm_numba.estimators.own_parts import Parts, with_parts
from mlm_numba.initializers.delta_pm import QUICK_TARGETS
from mlm_numba.parts import Part, Spec
from mlm_numba.registry import INITIALIZERS, REGISTRIES, SOLVERS, Registry, listed
from mlm_numba.solving.method import Starts

Pairing = tuple[Part, list[Part] | None]


def pairings(
    solvers: Spec | Sequence[Spec] | None,
    initializers: Spec | Sequence[Starts] | None,
    n_targets: int,
    objective: Part,
    own: Parts | None = None,
) -> list[Pairing]:
    """Each solver with each initialiser, or once if it takes no start.

    `own` are an estimator's own parts, or None without an estimator. A solver that is only for J
    sits other objectives out.
    """
    unlisted = {key: p for key, p in (own or {}).items() if p.name not in REGISTRIES[p.kind].parts}

    def known(registry: Registry) -> list[Part]:
        parts = [*registry, *(part for part in unlisted.values() if part.kind == registry.kind)]
        return [part for part in parts if own is not None or not part.needs_an_estimator]

    def resolved(registry: Registry, spec: Any) -> list[Part]:
        return list(map(registry.resolve, listed(with_parts(registry.kind, spec, unlisted))))

    if solvers is None:
        solvers = [
            part
            for part in known(SOLVERS)
            if (part.takes_start or not part.builtin)
            and (own is not None or n_targets == 1 or not part.per_target)
        ]
    if initializers is None:
        # On J, weighted_j is too near the answer to tell anything about a solver.
        left_out = ["delta_pm"] * (n_targets > QUICK_TARGETS) + ["weighted_j"] * objective.is_j
        initializers = [part for part in known(INITIALIZERS) if part.name not in left_out]
    chosen = named_apart([part for spec in as_list(solvers) for part in resolved(SOLVERS, spec)])
    starts = dict.fromkeys(tuple(resolved(INITIALIZERS, spec)) for spec in as_list(initializers))
    renamed = named_apart([part for parts in starts for part in parts])
    return [
        (solver, start)
        for solver in chosen.values()
        if objective.is_j or not solver.only_j
        for start in ([[renamed[p] for p in ps] for ps in starts] if solver.takes_start else [None])
    ]


def named_apart(parts: Sequence[Part]) -> dict[Part, Part]:
    """Each different part, where the second of one name is "name #2"."""
    seen: Counter[str] = Counter()
    renamed = {}
    for part in dict.fromkeys(parts):
        seen[part.name] += 1
        count = seen[part.name]
        renamed[part] = part if count == 1 else replace(part, name=f"{part.name} #{count}")
    return renamed


def name_of(start: list[Part] | None) -> str | None:
    return "+".join(part.name for part in start or ()) or None


def as_list(specs: Any) -> list[Any]:
    return list(specs) if isinstance(specs, list | tuple) else [specs]
