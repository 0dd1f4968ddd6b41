"""The cases to decide, or to fit the weights on: from a table, a file, a folder of images or `KEY=VALUE`s."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from ..proto.errors import BractError
from ..proto.schema import suggest
from ..tasks.table import Table, first_line, is_missing, read_numbers, read_table
from ..tasks.training import class_key
from .knowledge import CLASS, Kind

IMAGE, NAME, SOLUTION = "image", "name", "solution"
_TABLES = (".csv", ".tsv", ".txt")
_REMEDY = "Save it as UTF-8 CSV."


@dataclass(frozen=True)
class Observed:
    name: str
    place: str
    """For an error."""
    cells: dict[str, str]
    """All that is given, under lower-case names, for the models."""
    facts: dict[str, str | float | None]
    """What the knowledge base declares, for the rules."""
    folder: Path


def read_cases(path: Path | None, given: Mapping[str, object], kinds: Mapping[str, Kind]) -> list[Observed]:
    """`given` holds for every case. Without `path`, it is the one case."""
    constants = {_column(key): str(value).strip() for key, value in given.items()}
    for key in (
        key for key in constants.keys() - map(_column, kinds) if get_close_matches(key, map(_column, kinds), 1, 0.7)
    ):
        raise BractError(f"The knowledge base has no observation {key!r}.", suggest(key, kinds))
    if path is not None and path.suffix.lower() in _TABLES:
        table, folder = _named(read_table(path, encoding="utf-8-sig", remedy=_REMEDY), kinds), path.parent
    else:
        table, folder = Table(path or Path("--observe"), ",", _images(path)), Path()
    facts = _facts(table, kinds)
    fixed = _facts(Table(Path("--observe"), ",", pd.DataFrame(constants, index=[0], dtype=object)), kinds)
    cases = []
    for number, (line, row) in enumerate(zip(table.cells.index, table.cells.to_numpy().tolist(), strict=True)):
        cells = dict(zip(table.cells.columns, row, strict=True)) | constants
        place = table.place(line) if path and path.suffix.lower() in _TABLES else ""
        own = {name: values[number] for name, values in facts.items()} | {name: v[0] for name, v in fixed.items()}
        cases.append(Observed(cells.get(NAME) or cells.get(IMAGE) or f"case {number + 1}", place, cells, own, folder))
    return cases


def _images(path: Path | None) -> pd.DataFrame:
    if path is None:
        return pd.DataFrame(index=[1])
    from ..tasks.vision.images import images_in  # it imports torch

    if not (files := images_in(path) if path.is_dir() else [path]):
        raise BractError(f"{path} holds no image.", "Give a folder of images, an image or a CSV file.")
    return pd.DataFrame({IMAGE: [*map(str, files)]}, dtype=object)


def _column(name: str) -> str:
    return class_key(name).replace(" ", "_")


def _named(table: Table, kinds: Mapping[str, Kind]) -> Table:
    """The rows below the header: the first row that names the most of the known columns."""
    known = {IMAGE, NAME, CLASS, SOLUTION, *map(_column, kinds)}
    top = [[_column(cell) for cell in row] for row in table.cells.iloc[:50].to_numpy().tolist()]
    place = max(range(len(top)), key=lambda index: (len(known.intersection(top[index])), sum(map(bool, top[index]))))
    header, rows = top[place], table.cells.iloc[place + 1 :]
    for name in (name for name in header if name and header.count(name) > 1):
        raise BractError(f"{table.path} has two columns called {name!r}.", "Rename one.")
    if not header[-1] and (spilt := rows.iloc[:, -1] != "").any():
        raise BractError(
            f"{table.path}, line {first_line(spilt)}: more cells than the header has names.",
            "Quote numbers that hold the separator, or name the last column.",
        )
    rows = rows[(rows != table.cells.iloc[place]).any(axis=1)]  # joined exports repeat their header
    if not len(rows):
        raise BractError(f"{table.path} has no row below its header.", "Give a row for each case.")
    named = rows.set_axis(header, axis=1)[[name for name in header if name]]
    return Table(table.path, table.separator, named)


def _facts(table: Table, kinds: Mapping[str, Kind]) -> dict[str, list[str | float | None]]:
    facts: dict[str, list[str | float | None]] = {}
    for name, kind in kinds.items():
        if (column := table.cells.get(_column(name))) is None:
            continue
        if (
            isinstance(kind, list)
            and (odd := ~(column.map(class_key).isin([*map(class_key, kind)]) | is_missing(column))).any()
        ):
            line = first_line(odd)
            raise BractError(
                f"{table.place(line)}: {name} cannot be {column[line]!r:.60}.", suggest(column[line], kind)
            )
        if kind != "number":
            facts[name] = [None if gone else cell for cell, gone in zip(column, is_missing(column), strict=True)]
        else:
            numbers = read_numbers(
                table, column, decimal=None, remedy="Write it with no thousands mark, or a decimal more."
            )
            facts[name] = [None if math.isnan(number) else float(number) for number in numbers]
    return facts
