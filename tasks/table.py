"""Text tables as people save them: any usual separator, titles, empty rows, either decimal mark."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..proto.errors import BractError
from ..proto.files import read_text
from .training import class_key

MAX_BYTES = 256 * 2**20
_SEPARATORS = "\t;|,"  # a tie goes to the earlier one: a comma may be a decimal mark
_MISSING = ["", "-", "--", "?", "na", "n/a", "n/e", "#n/a", "nan", "null", "none"]
_GROUPS = "' \u00a0\u202f\u2019"
"""What sets off thousands, beside the other decimal mark."""
_SHAPE = str.maketrans("23456789", "11111111")
_SET_ENCODING = "Save it as UTF-8 CSV, or set task.encoding, such as to utf-16 or cp1252."
_SET_DECIMAL = 'Set task.decimal to "." or ",", whichever sets off decimals in this file.'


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


def read_table(path: Path, *, encoding: str, remedy: str = _SET_ENCODING) -> Table:
    """Cut a file into cells. Which row is the header is for the caller to say. `remedy` is for a wrong encoding."""
    text = read_text(path, limit=MAX_BYTES, encoding=encoding, remedy=remedy)
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _regular_rows(text, candidate))
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        # One flat list, since a list a row would have the garbage collector take most of the time.
        flat, widths, lines = list[str](), [], []
        for row in reader:
            if "".join(row).strip():
                flat += row
                widths.append(len(row))
                lines.append(reader.line_num)
    except csv.Error as error:
        raise BractError(f"{path} is not a CSV file: {error}.", "Look for an unclosed quote.") from None
    if not lines:
        raise BractError(f"{path} is empty.", "Give a CSV file with a header and rows of data.")
    # One freak row must not widen every other, or memory would grow with their product.
    if (width := max(widths)) * len(lines) > 4 * len(text) + 10_000:
        line = lines[widths.index(width)]
        raise BractError(f"{path}, line {line}: far more cells than in the other rows.", "Correct or remove it.")
    cells = np.full((len(lines), width), "", object)
    cells[np.arange(width) < np.array(widths)[:, None]] = np.fromiter(map(str.strip, flat), object, len(flat))
    return Table(path, separator, pd.DataFrame(cells, index=np.array(lines), dtype=object))


def _regular_rows(text: str, separator: str) -> float:
    """Roughly, the share of the first rows that `separator` cuts into equally many cells."""
    rows = [row for row in islice(csv.reader(io.StringIO(text[:100_000]), delimiter=separator), 300) if row]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    share = max(widths.values(), default=0) / max(len(rows), 1)
    return min(share, 0.75)


def column_key(name: str) -> str:
    return class_key(name).replace(" ", "_")


def named(table: Table, known: Iterable[str]) -> Table:
    """The rows below the header, under its names as keys. It is the first row that has the most of `known`."""
    keys = {*map(column_key, known)}
    top = [[column_key(cell) for cell in row] for row in table.cells.iloc[:50].to_numpy().tolist()]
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
