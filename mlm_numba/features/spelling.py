"""Known levels that come back spelt another way, as NORTH for north."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable


def fold(text: str) -> str:
    """What is left when letter case, width, outer spaces and a full stop do not count."""
    return unicodedata.normalize("NFKC", text).strip().casefold().rstrip(".")


def level_codes(
    levels: list[str], texts: Iterable[str], key: Callable[[str], Hashable], unknown: float
) -> list[float]:
    """Each text's place among the levels. Its `key` may decide, unless two levels share theirs."""
    exact = {level: code for code, level in enumerate(levels)}
    codes = [(text, exact.get(text)) for text in texts]
    loose: dict[Hashable, int] = {}
    if any(code is None for _, code in codes):
        loose = {key(level): code for level, code in exact.items() if level}
        loose = loose if len(loose) == len(exact.keys() - {""}) else {}
    return [loose.get(key(text), unknown) if code is None else code for text, code in codes]
