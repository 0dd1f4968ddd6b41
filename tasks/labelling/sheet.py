"""From a site's file to numbers: its rows' features, and their labels."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...crypto.fixed import Floats
from ...proto.errors import BractError, listed
from ...proto.schema import suggest
from ..split import Labels
from ..table import Table, column_key, first_line, is_missing, is_number, named, read_numbers, read_table
from ..training import class_key, class_names
from .options import MAX_FEATURES, LabellingOptions

BUCKETS = 251
"""A category is known by its name's hash, so that sites need agree on no list of them."""
NO_LABEL = -1
_MOST_CATEGORIES = 50
_LARGEST = 1e30


def read_sheet(path: Path, options: LabellingOptions, wanted: Sequence[str]) -> Table:
    table = named(read_table(path, encoding=options.encoding), [options.target, *options.columns])
    for name in wanted:
        if column_key(name) not in table.cells:
            option = "target" if name == options.target else "features and task.categories"
            near = suggest(name, [f"{each:.40}" for each in table.spelt.values()][:30])
            raise BractError(f"{path} has no column {name!r:.60}.", f"Add it, or correct task.{option}. {near}")
    return table


def features_of(table: Table, options: LabellingOptions) -> Floats:
    """A column for each feature, then for each category's bucket. What is missing is NaN."""
    columns = [read_numbers(table, table.cells[column_key(name)], decimal=options.decimal) for name in options.features]
    for column in columns:
        if (huge := column.abs() > _LARGEST).any():
            place = table.place(first_line(huge))
            raise BractError(f"{place}: {column.name!r} is beyond {_LARGEST:g}.", "Correct it, or leave it empty.")
    for name in options.categories:
        cells = table.cells[column_key(name)]
        buckets = {cell: zlib.crc32(class_key(cell).encode()) % BUCKETS for cell in cells.unique()}
        columns.append(cells.map(buckets).mask(is_missing(cells)))
    return np.column_stack(columns).astype(np.float64)


def labels_of(table: Table, options: LabellingOptions) -> Labels:
    cells, numbers = _labels(table, options), {class_key(name): place for place, name in enumerate(options.classes)}
    labels = cells.map({cell: numbers.get(class_key(cell), np.nan) if cell else NO_LABEL for cell in cells.unique()})
    if (unknown := labels.isna()).any():
        raise BractError(
            f"{table.place(line := first_line(unknown))}: task.classes lacks the label {cells[line]!r:.60}.",
            f"It has {listed(options.classes)}. Add the label, correct it, or leave the cell empty.",
        )
    return labels.to_numpy(np.int64)


def survey(paths: Sequence[Path], options: LabellingOptions) -> dict[str, Any]:
    """The labels, and the columns. One that numbers or names the rows is no feature."""
    tables = [read_sheet(path, options, [options.target]) for path in paths]
    found: dict[str, Any] = {}
    if not options.classes:
        found["classes"] = class_names(name for table in tables for name in _labels(table, options) if name)
        if not 2 <= len(found["classes"]) <= 1000:
            raise BractError(
                f"The column {options.target!r} has {len(found['classes']):,} different labels, not 2 to 1,000.",
                "Set task.target to a column of classes.",
            )
    if options.columns:
        return found
    found |= {"features": [], "categories": []}
    for key, name in {key: name for table in tables for key, name in table.spelt.items()}.items():
        if key == column_key(options.target) or not (kind := _kind([t.cells[key] for t in tables if key in t.cells])):
            continue
        for table in (table for table in tables if key not in table.cells):
            raise BractError(
                f"{table.path} has no column {name!r:.60}, which another site has.",
                "Give the files the same header, or name the columns to use in task.features and task.categories.",
            )
        found[kind].append(name)
    if not 0 < (count := len(found["features"] + found["categories"])) <= MAX_FEATURES:
        raise BractError(
            f"The sites' files have {count} usable columns, and a model takes 1 to {MAX_FEATURES}.",
            "Name the columns to use in task.features and task.categories.",
        )
    return found


def _labels(table: Table, options: LabellingOptions) -> "pd.Series[str]":
    """Empty where there is none. "None" is a label like any other, and a spreadsheet's 1.0 is 1."""
    cells, classes = table.cells[column_key(options.target)], {"none", *map(class_key, options.classes)}
    absent = is_missing(cells) & ~cells.str.lower().isin(classes - {""})
    return cells.mask(absent, "").str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def _kind(columns: "list[pd.Series[str]]") -> str | None:
    samples = [each[~is_missing(each)] for each in (column.iloc[:2000] for column in columns)]
    cells = pd.concat(samples)
    if cells.empty:
        return None
    if (is_number(cells, ".") | is_number(cells, ",")).mean() <= 0.5:
        if cells.nunique() <= min(_MOST_CATEGORIES, len(cells) / 2):
            return "categories"
        # Numbers such as (1.5) or 12% are not left out in silence: reading them names the cell.
        return "features" if cells.str.fullmatch(r"\W*\d+([.,]\d+)?\W*").mean() > 0.5 else None
    is_count = all(each.str.fullmatch(r"\d+(\.0)?").all() and each.is_unique for each in samples)
    counts_up = is_count and all(each.astype(float).is_monotonic_increasing for each in samples)
    return None if counts_up or (is_count and column_key(str(cells.name)).split("_")[-1] == "id") else "features"
