"""A table's columns as a model's inputs and targets: numbers, categories and labels."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..crypto.fixed import Floats
from ..proto.errors import BractError, listed
from ..proto.schema import suggest, validate
from .numbers import check_sentinels, is_number, read_numbers
from .split import Labels
from .table import Table, column_key, first_line, is_missing, named, read_table
from .training import ColumnOptions, TableOptions, class_key, class_names

NO_LABEL = -1
_MOST_CATEGORIES = 50
_LARGEST, _SAMPLE = 1e30, 2000


def read_frame(path: Path, *needed: str, missing: Sequence[float] | None = None, **options: Any) -> pd.DataFrame:
    """For a task of your own: a table as numbers and text. `options` are `decimal`, `encoding` and `sheet`.

    It must have the `needed` columns, which come first and under those names, however the file spells them.
    """
    table = named(read_table(path, reading := validate(TableOptions, options)), needed)
    names = {column_key(name): name for name in needed}
    for name in (name for key, name in names.items() if key not in table.spelt):
        raise BractError(f"{path} has no column {name!r:.60}.", f"Add it. It has {listed(table.spelt.values(), 20)}.")
    columns = {
        name: names_of(table, name) if is_text([table], name) else numbers_of(table, name, reading.decimal, missing)
        for name in (names | table.spelt | names).values()
    }
    return pd.DataFrame(columns, table.cells.index).reset_index(drop=True)


def read_sheet(path: Path, options: ColumnOptions, wanted: Sequence[str]) -> Table:
    table = named(read_table(path, options), [options.target, *options.columns])
    for name in wanted:
        if column_key(name) not in table.cells:
            taken = {*map(column_key, wanted)}
            others = [f"{each:.40}" for key, each in table.spelt.items() if key not in taken][:30]
            near = f" {suggest(name, others)}" if others else ""
            option = "target" if name == options.target else "features and task.categories"
            mend = f"Add it, or correct task.{option}." if options.target in wanted else "The model needs it."
            raise BractError(f"{path} has no column {name!r:.60}.", mend + near)
    return table


def numbers_of(table: Table, name: str, decimal: str | None, missing: Sequence[float] | None) -> Floats:
    """NaN where one is missing."""
    column = read_numbers(table, table.cells[column_key(name)], decimal=decimal)
    if (huge := column.abs() > _LARGEST).any():
        place = table.place(first_line(huge))
        raise BractError(f"{place}: {name!r} is beyond {_LARGEST:g}.", "Correct it, or leave it empty.")
    if missing is None:
        check_sentinels(table, column, outliers=False)
    return np.where(np.isin(column, missing or []), np.nan, column)


def names_of(table: Table, name: str, known: Iterable[str] = ()) -> "pd.Series[str]":
    """Empty where there is none. "None" is a name like any other, and a spreadsheet's 1.0 is 1."""
    cells, kept = table.cells[column_key(name)], {"none", *map(class_key, known)} - {""}
    places, distinct = pd.factorize(cells)
    names = pd.Series(distinct, dtype=object)
    names = names.mask(is_missing(names) & ~names.str.lower().isin(kept), "")
    return names.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True).take(places).set_axis(cells.index)


def places_of(table: Table, name: str, known: Sequence[str], option: str | None) -> Labels:
    """Each cell's place in `known`, or `NO_LABEL`. Any other name is an error, if an `option` could mend that."""
    cells, numbers = names_of(table, name, known), {class_key(each): place for place, each in enumerate(known)}
    places = cells.map({cell: numbers.get(class_key(cell), np.nan) if cell else NO_LABEL for cell in cells.unique()})
    if option and (unknown := places.isna()).any():
        raise BractError(
            f"{table.place(line := first_line(unknown))}: task.{option} lacks the label {cells[line]!r:.60}.",
            f"It has {listed(known)}. Add the label to task.{option}, correct it, or leave the cell empty.",
        )
    return places.fillna(NO_LABEL).to_numpy(np.int64)


def names_in(tables: Sequence[Table], name: str) -> list[str]:
    return class_names(each for table in tables for each in names_of(table, name) if each)


def classes_in(tables: Sequence[Table], target: str, most: int) -> list[str]:
    if not 2 <= len(classes := names_in(tables, target)) <= most:
        raise BractError(
            f"The column {target!r} has {len(classes):,} different labels, not 2 to {most:,}.",
            "Set task.target to a column of classes.",
        )
    return classes


def usable_columns(tables: Sequence[Table], target: str, most: int) -> dict[str, str]:
    """Each one's kind, by its name. One that numbers or names the rows is of no use."""
    kinds = {}
    for key, name in {key: name for table in tables for key, name in table.spelt.items()}.items():
        if key == column_key(target) or not (kind := kind_of([t.cells[key] for t in tables if key in t.cells])):
            continue
        for table in (table for table in tables if key not in table.cells):
            raise BractError(
                f"{table.path} has no column {name!r:.60}, which another site has.",
                "Give the files the same header, or name the columns to use in task.features and task.categories.",
            )
        kinds[name] = kind
    if not 0 < len(kinds) <= most:
        raise BractError(
            f"The sites' files have {len(kinds)} usable columns, and a model takes 1 to {most}.",
            "Name the columns to use in task.features and task.categories.",
        )
    return kinds


def kind_of(columns: "list[pd.Series[str]]") -> str | None:
    """Whether a column, as each site has it, is of "features", of "categories" or of no use."""
    samples = [each[~is_missing(each)] for each in (column.iloc[:_SAMPLE] for column in columns)]
    cells = pd.concat(samples)
    if cells.empty:
        return None
    if _are_mostly_text(cells):
        if cells.nunique() <= min(_MOST_CATEGORIES, len(cells) / 2):
            return "categories"
        # Numbers such as (1.5) or 12% are not left out in silence: reading them names the cell.
        return "features" if cells.str.fullmatch(r"\W*\d+([.,]\d+)?\W*").mean() > 0.5 else None
    is_count = all(each.str.fullmatch(r"\d+(\.0)?").all() and each.is_unique for each in samples)
    counts_up = is_count and all(each.astype(float).is_monotonic_increasing for each in samples)
    return None if counts_up or (is_count and column_key(str(cells.name)).split("_")[-1] == "id") else "features"


def cells_in(tables: Sequence[Table], name: str) -> "list[pd.Series[str]]":
    return [table.cells[column_key(name)] for table in tables]


def is_text(tables: Sequence[Table], name: str) -> bool:
    cells = pd.concat([each.iloc[:: 1 + len(each) // _SAMPLE] for each in cells_in(tables, name)])
    cells = cells[~is_missing(cells)]
    return len(cells) > 0 and _are_mostly_text(cells)


def _are_mostly_text(cells: "pd.Series[str]") -> bool:
    return bool((is_number(cells, ".") | is_number(cells, ",")).mean() <= 0.5)
