"""Stored models: today's format, and the migration of earlier ones."""

import copy
from typing import Any, Self

from mlm_numba.storage import format_1
from mlm_numba.storage.plain_data import from_plain, to_plain

FORMAT = 2


class Stored:
    """Makes an estimator's state plain data. It goes before the estimator's other bases."""

    def __getstate__(self) -> dict[str, Any]:
        return to_plain(super().__getstate__()) | {"_format": FORMAT}  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        number = state.pop("_format", 1)
        if number > FORMAT:
            raise ValueError("This model was stored by a later version of mlm-numba: upgrade.")
        state = format_1.migrate(state) if number == 1 else from_plain(state)
        super().__setstate__(state)  # type: ignore[misc]

    def __copy__(self) -> Self:
        """A copy stays in this process, so it needs nothing pickled."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        vars(other).update(copy.deepcopy(vars(self), memo))
        return other
