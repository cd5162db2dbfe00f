"""Sentences for a legend, so that no result is left out of a plot without a word."""

from collections.abc import Iterable

from mlm_numba.plots.groups import Group, solves_blocks

MOST_NAMES = 8


def naming(subject: str, names: Iterable[str]) -> list[str]:
    """One sentence, or none without names."""
    unique = list(dict.fromkeys(names))
    listing = ", ".join(unique[:MOST_NAMES])
    if len(unique) > MOST_NAMES:
        listing += f" and {len(unique) - MOST_NAMES} more"
    return [f"{subject}: {listing}."] if listing else []


def block_notes(groups: list[Group], drawn: bool = False) -> list[str]:
    names = [r.solver for group in groups for r in group.results if solves_blocks(r)]
    subject = "Solvers of whole blocks" + ("" if drawn else ", not drawn")
    per_target = [name for group in groups for name in group.per_target]
    return naming(subject, names) + naming("Per target, and only in the table", per_target)


def trace_notes(groups: list[Group]) -> list[str]:
    steps = [r for group in groups for r in group.results if not solves_blocks(r)]
    multistart = [r.solver for r in steps if r.trace is not None and r.ends]
    return [
        *block_notes(groups),
        *naming("Not traced", (r.label for r in steps if r.trace is None)),
        *naming("Multi-start, drawn from the start that won", multistart),
    ]
