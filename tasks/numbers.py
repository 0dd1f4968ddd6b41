"""Numbers as people spell them: either decimal mark, thousands marks, and stand-ins for no value."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..proto.errors import BractError
from .table import Table, first_line, is_missing

_GROUPS = "' \u00a0\u202f\u2019"
"""What sets off thousands, beside the other decimal mark."""
_SHAPE = str.maketrans("23456789", "11111111")
_SET_DECIMAL = 'Set task.decimal to "." or ",", whichever sets off decimals in this file.'
_FEW = 20
_NINES = r"9{3,}(\.9+)?|3276[78]|65535"


def is_number(column: "pd.Series[str]", decimal: str) -> "pd.Series[bool]":
    """Which cells spell a number, if `decimal` is the decimal mark."""
    mark, group = ("\\.", ",") if decimal == "." else (",", "\\.")
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_GROUPS}][0-9]{{3}})+"
    return column.str.fullmatch(f"[-+\u2212]?(?:(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]{{1,2}})?")


def read_numbers(
    table: Table, column: "pd.Series[str]", *, decimal: str | None, remedy: str = _SET_DECIMAL
) -> "pd.Series[float]":
    """A column's numbers, with NaN where one is missing. `remedy` is for a mark that could mean two things."""
    # Cells that differ only in their digits are spelt alike, so a few stand for all.
    kinds = pd.factorize(_translated(column, _SHAPE))[0]
    first = column[~pd.Series(kinds).duplicated().to_numpy()]
    given = first[~(absent := is_missing(first))]
    fits = {mark: is_number(given, mark) for mark in decimal or ".,"}
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if not marks:
        counts = np.bincount(kinds)[~absent]
        name = table.spelt.get(str(column.name), column.name)
        line = first_line(~max(fits.values(), key=lambda fit: int(counts[fit].sum())))
        raise BractError(
            f"{table.place(line)}: {given[line]!r:.40} in column {name!r} is not a number.",
            f"Correct it, or leave the cell empty{', or set decimal for this site alone' if decimal else ''}.",
        )
    if len(marks) == 2:
        # Between commas, a point can only be a decimal mark.
        doubtful = given[given.str.contains("," if table.separator == "," else "[.,]")]
        if len(doubtful):
            raise BractError(
                f"{table.place(doubtful.index[0])}: the mark in {doubtful.iloc[0]!r} could set off "
                "decimals or thousands.",
                remedy,
            )
    plain = column.mask(absent.to_numpy()[kinds], "nan")
    changes = dict.fromkeys(map(ord, _GROUPS + ".,")) | {0x2212: "-", ord(marks[0]): "."}
    return pd.Series(_translated(plain, changes).astype(np.float64), column.index, name=column.name)


def _translated(column: "pd.Series[str]", changes: Mapping[int, str | int | None]) -> NDArray[np.object_]:
    """All at once, which is ten times as fast. Reading text leaves no carriage return in it."""
    return np.array("\r".join(column.tolist()).translate(changes).split("\r")[: len(column)], object)


def check_sentinels(table: Table, values: "pd.Series[float]", *, outliers: bool) -> None:
    """Stop at what may stand for no value: an extreme like 9999, or a lone negative whole number, far from the rest.

    With `outliers`, also at any number but 0 that is very far outside the others.
    """
    if values.count() < _FEW:
        return
    distinct = np.unique(values.dropna())
    low, high = np.quantile(distinct[1:] if distinct[1:].size else distinct, [0.05, 0.95], method="nearest")
    varied, spread, least = len(distinct) >= _FEW, high - low, distinct[0]
    odd = (values != 0) & ((values < low - 20 * spread) | (values > high + 20 * spread)) & (outliers and varied)
    if len(distinct) > 2 and least < 0 <= distinct[1] and least.is_integer():
        odd |= (values == least) & (distinct[1] - least > max(1, spread * (0.1 if varied else 20)))
    for extreme in (each for each in distinct[[0, -1]] if re.fullmatch(_NINES, f"{abs(each):.10g}")):
        odd |= (values == extreme) & varied & (not low - spread / 4 <= extreme <= high + spread / 4)
    odd |= (values < 0) & (outliers and len(distinct) == 1)
    if odd.any():
        value, name = values[line := first_line(odd)], table.spelt.get(str(values.name), values.name)
        raise BractError(
            f"{table.place(line)}: {value:g} is far outside the other values of {name!r:.60}.",
            f"If it means no value, set task.missing = [{value:.15g}]. If it is real, set task.missing = [].",
        )
