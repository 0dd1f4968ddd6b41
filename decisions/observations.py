"""The cases to decide, or to fit the weights on: from a table, a file, a folder of images or `KEY=VALUE`s."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from ..proto.errors import BractError
from ..proto.schema import suggest
from ..tasks.formats import stem_of_table
from ..tasks.numbers import read_numbers
from ..tasks.table import Table, column_key, first_line, is_missing, named, read_table
from ..tasks.training import TableOptions
from .contents import CLASS, Kind, text_key

IMAGE, NAME, SOLUTION = "image", "name", "solution"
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
    """`given` holds for every case that has no value of its own. Without `path`, it is the one case."""
    constants = {column_key(key): str(value).strip().replace("\r", "\n") for key, value in given.items()}
    _check_spelling("--observe", constants, kinds)
    if path and stem_of_table(path):
        known = [IMAGE, NAME, CLASS, SOLUTION, *kinds]
        table, folder = named(read_table(path, TableOptions(), remedy=_REMEDY), known), path.parent
    else:
        table, folder = Table(path or Path("--observe"), ",", _images(path)), Path()
    _check_spelling(table.path, table.cells.columns, kinds)
    facts = _facts(table, kinds)
    fixed = _facts(Table(Path("--observe"), ",", pd.DataFrame(constants, index=[0], dtype=object)), kinds)
    cases = []
    for number, (line, row) in enumerate(zip(table.cells.index, table.cells.to_numpy().tolist(), strict=True)):
        cells = constants | {name: cell for name, cell in zip(table.cells.columns, row, strict=True) if cell}
        place = table.place(line) if path and stem_of_table(path) else ""
        own = {name: values[number] for name, values in facts.items()}
        own |= {name: value for name, (value,) in fixed.items() if own.get(name) is None}
        cases.append(Observed(cells.get(NAME) or cells.get(IMAGE) or f"case {number + 1}", place, cells, own, folder))
    return cases


def _check_spelling(source: object, names: Iterable[str], kinds: Mapping[str, Kind]) -> None:
    """Other names may be a model's, or nobody's. But a misspelt observation would silence its rules."""
    given, known = {*names}, {column_key(name): name for name in kinds}
    for name in sorted(given - known.keys() - {IMAGE, NAME, CLASS, SOLUTION}):
        absent = [each for each in known.keys() - given if each[:1] == name[:1] and abs(len(each) - len(name)) < 2]
        if near := get_close_matches(name, absent, 1, 0.75 if len(name) < 6 else 0.85):
            raise BractError(f"{source} has {name!r}, which no rule knows.", f"Did you mean {known[near[0]]!r}?")


def _images(path: Path | None) -> pd.DataFrame:
    if path is None:
        return pd.DataFrame(index=[1])
    from ..tasks.vision.images import images_in  # it imports torch

    if not (files := images_in(path) if path.is_dir() else [path]):
        raise BractError(f"{path} holds no image.", "Give a folder of images, an image or a CSV file.")
    return pd.DataFrame({IMAGE: [*map(str, files)]}, dtype=object)


def _facts(table: Table, kinds: Mapping[str, Kind]) -> dict[str, list[str | float | None]]:
    facts: dict[str, list[str | float | None]] = {}
    for name, kind in kinds.items():
        if (column := table.cells.get(column_key(name))) is None:
            continue
        if kind == "number":
            remedy = "Write it with no thousands mark, or with one decimal more."
            numbers = read_numbers(table, column, decimal=None, remedy=remedy)
            facts[name] = [None if math.isnan(number) else float(number) for number in numbers]
            continue
        missing = is_missing(column)
        if kind != "text" and (odd := ~(column.map(text_key).isin([*map(text_key, kind)]) | missing)).any():
            cell = column[line := first_line(odd)]
            raise BractError(f"{table.place(line)}: {name} cannot be {cell!r:.60}.", suggest(cell, kind))
        facts[name] = [None if gone else cell for cell, gone in zip(column, missing, strict=True)]
    return facts
