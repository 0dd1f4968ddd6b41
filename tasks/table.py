"""The one reader of tables, as people save them: with titles, empty rows and repeated headers."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ..proto.errors import BractError
from .formats import read_lines
from .training import TableOptions, class_key

_MISSING = ["", "-", "--", "?", "na", "n/a", "n/e", "#n/a", "nan", "null", "none"]
_DEBRIS = ",; "
"""A file that a spreadsheet has saved with the wrong separator has cells of these alone."""
_SET_ENCODING = "Save it as UTF-8 CSV, or set task.encoding, such as to utf-16 or cp1252."


@dataclass(frozen=True)
class Table:
    """A file's cells as stripped text, indexed by line number, without its empty rows."""

    path: Path
    separator: str
    cells: pd.DataFrame
    spelt: dict[str, str] = field(default_factory=dict)
    """Once it is `named`: each column's name as the header has it."""

    def place(self, line: int) -> str:
        """Line 0 is not in a file."""
        return f"{self.path}, line {line}" if line else str(self.path)


def read_table(path: Path, options: TableOptions, *, remedy: str = _SET_ENCODING) -> Table:
    """Cut a file into cells. Which row is the header is for the caller to say. `remedy` is for a wrong encoding."""
    separator, rows = read_lines(path, options, remedy)
    # One flat list, since a list a row would have the garbage collector take most of the time.
    flat, widths, lines = list[str](), [], []
    for line, row in rows:
        if "".join(row).strip().strip(_DEBRIS):
            flat += row
            widths.append(len(row))
            lines.append(line)
    if not lines:
        raise BractError(f"{path} is empty.", "Give a table with a header and rows of data.")
    # One freak row must not widen every other, or memory would grow with their product.
    if (width := max(widths)) * len(lines) > 20 * len(flat) + 10_000:
        line = lines[widths.index(width)]
        raise BractError(f"{path}, line {line}: far more cells than in the other rows.", "Correct or remove it.")
    cells = np.full((len(lines), width), "", object)
    cells[np.arange(width) < np.array(widths)[:, None]] = np.fromiter(map(str.strip, flat), object, len(flat))
    return Table(path, separator, pd.DataFrame(cells, index=np.array(lines), dtype=object))


def column_key(name: str) -> str:
    return class_key(name).replace(" ", "_")


def named(table: Table, known: Iterable[str]) -> Table:
    """The rows below the header, under its names as keys. It is the first row that has the most of `known`."""
    keys = {*map(column_key, known)}
    top = [
        [column_key(cell) * bool(cell.strip(_DEBRIS)) for cell in row]
        for row in table.cells.iloc[:50].to_numpy().tolist()
    ]
    place = max(range(len(top)), key=lambda index: (len(keys.intersection(top[index])), sum(map(bool, top[index]))))
    header, rows = top[place], table.cells.iloc[place + 1 :]
    for name in (name for name, count in Counter(header).items() if name and count > 1):
        raise BractError(f"{table.path} has two columns called {name!r:.60}.", "Rename one.")
    if not header[-1] and (spilt := rows.iloc[:, -1] != "").any():
        raise spilt_cell(table.path, first_line(spilt))
    rows = rows[(rows != table.cells.iloc[place]).any(axis=1)]  # joined exports repeat their header
    if not len(rows):
        raise BractError(f"{table.path} has no row below its header.", "Give it rows of data.")
    spelt = {key: name for key, name in zip(header, table.cells.iloc[place], strict=True) if key}
    return Table(table.path, table.separator, rows.set_axis(header, axis=1)[[*spelt]], spelt)


def spilt_cell(path: Path, line: int) -> BractError:
    return BractError(
        f"{path}, line {line}: more cells than the header has names.",
        "Quote numbers that hold the separator, or name the last column.",
    )


def first_line(marked: "pd.Series[bool]") -> int:
    return int(marked.index[int(marked.argmax())])


def is_missing(column: "pd.Series[str]") -> "pd.Series[bool]":
    return column.str.lower().isin(_MISSING)
