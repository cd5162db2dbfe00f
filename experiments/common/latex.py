"""LaTeX tables that need only graphicx, in which the user's names stay text."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

# The default font encoding prints other glyphs for < > | and ", and draws _ as a rule.
ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after \\, this and * would be read as its arguments
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "µ": r"$\mu$",
}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":  # pdfLaTeX knows them only as mathematics
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    ESCAPES[_letter] = f"$\\{_name.title() if _letter.isupper() else _name.lower()}$"


def escape(text: object) -> str:
    one_line = re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(text))
    escaped = "".join(ESCAPES.get(character, character) for character in one_line)
    return re.sub(r"-(?=-)", "-{}", escaped)  # two would join into a dash


def latex_table(table: pd.DataFrame, caption: str) -> str:
    """Of text. The index's levels become the first columns."""
    flat = table.reset_index()
    alignment = "l" * table.index.nlevels + "r" * table.shape[1]
    lines = [
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escape(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        _row(list(flat)),
        r"\hline",
        *map(_row, flat.itertuples(index=False)),
        r"\hline",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: Sequence[object]) -> str:
    return " & ".join(map(escape, cells)) + r" \\"
