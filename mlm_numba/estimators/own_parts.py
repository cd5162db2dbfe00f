"""An estimator keeps the user's parts that its parameters name, whatever is registered later."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator

from mlm_numba.parts import Part, unpack_part
from mlm_numba.registry import (
    REGISTRIES,
    listed,
    name_in,
    pack_parts,
    users_parts,
    with_written_options,
)

Parts = dict[tuple[str, str], Part]  # by kind and name


class OwnsParts(BaseEstimator):
    """Each kind of part is also the name of a parameter.

    A fit, or `set_params` on a fitted model, takes what is registered under a name at that moment.
    Where nothing is, as in another process, the part that the model holds stays.
    """

    _own_parts: Parts = {}  # replaced, never changed

    def _own(self, kind: str) -> Any:
        """The parameter, with the model's own parts in place of their names."""
        return with_parts(kind, getattr(self, kind), self._own_parts)

    def _asked_for(self, kind: str, spec: Any) -> Any:
        """An argument of one call. A registered name comes before one of the model's own."""
        if spec is None:
            return self._own(kind)
        return with_parts(kind, spec, self._own_parts | _registered({kind: spec}))

    def _take_parts(self, params: Mapping[str, Any]) -> None:
        self._own_parts = self._own_parts | _registered(params)

    def set_params(self, **params: Any) -> Self:
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            self._take_parts(params)
        return self

    def __sklearn_clone__(self) -> Self:
        """A parallel search sends a clone ahead of its parameters, so a clone takes every part."""
        other = super().__sklearn_clone__()
        if parts := self._own_parts | {(part.kind, part.name): part for part in users_parts()}:
            other._own_parts = parts
        return other

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            parts, named = _registered(vars(self)) | self._own_parts, _named(vars(self))
            packed = [part.packed() for key, part in parts.items() if key in named]
        else:
            packed = pack_parts((self._own_parts | _registered(vars(self))).values())
        return super().__getstate__() | {"_own_parts": packed}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = {(part.kind, part.name): part for part in map(unpack_part, state["_own_parts"])}
        super().__setstate__(state | {"_own_parts": parts})


def _named(params: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [
        (kind, name_in(each))
        for kind in REGISTRIES
        for each in listed(params.get(kind))
        if isinstance(each, str)
    ]


def _registered(params: Mapping[str, Any]) -> Parts:
    found = {(kind, name): REGISTRIES[kind].parts.get(name) for kind, name in _named(params)}
    return {key: part for key, part in found.items() if part and not part.builtin}


def with_parts(kind: str, spec: Any, parts: Parts) -> Any:
    def bound(each: Any) -> Any:
        part = parts.get((kind, name_in(each))) if isinstance(each, str) else None
        return with_written_options(part, each) if part else each

    if not parts or spec is None:
        return spec
    return list(map(bound, listed(spec))) if kind == "initializer" else bound(spec)
