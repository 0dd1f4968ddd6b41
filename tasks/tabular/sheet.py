"""From a site's file to numbers, and to its training, validation and test rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...crypto.fixed import Floats
from ...proto.errors import BractError
from ..cleaner import Cleaner
from ..columns import (
    NO_LABEL,
    cells_in,
    classes_in,
    is_text,
    kind_of,
    names_in,
    numbers_of,
    places_of,
    read_sheet,
    usable_columns,
)
from ..split import Labels, part_at, repeat_by_nature
from ..table import Table, column_key
from .options import MAX_CLASSES, MAX_INPUTS, TabularOptions


def features_of(table: Table, options: TabularOptions, *, strict: bool) -> Floats:
    """The numbers, then each text's place among its values. NaN is missing, or unknown if it is not `strict`."""
    columns = [_numbers(table, name, options) for name in options.numbers]
    for name in options.texts:
        columns.append(_places(table, name, options.categories[name], f"categories.{name}" if strict else None))
    return np.column_stack(columns)


def targets_of(table: Table, options: TabularOptions) -> Floats:
    """A class's place or a number, or NaN. A number on a cut is in the class below."""
    if options.labels and not options.cuts:
        return _places(table, options.target, options.labels, "classes")
    values = _numbers(table, options.target, options)
    return np.where(np.isnan(values), np.nan, np.searchsorted(options.cuts, values)) if options.cuts else values


def parts_of(features: Floats, targets: Floats, options: TabularOptions, cleaner: Cleaner) -> Labels:
    """Each row's part, as `part_at` numbers them; -1 if cleaning drops it."""
    rows = np.flatnonzero(cleaner.screen(np.isfinite(targets) & np.isfinite(features).any(axis=1)))
    prints = pd.util.hash_pandas_object(pd.DataFrame(features[rows] + 0.0), index=False).to_numpy()
    if repeat_by_nature(prints):
        prints = pd.util.hash_array(np.arange(len(rows)))
    # Each block needs rows enough for all three parts.
    blocks = max(1, min(options.blocks, len(rows) // 10))
    draws = prints / 2**64 if options.split == "random" else 1 - (np.arange(len(rows)) + 0.5) * blocks / len(rows) % 1
    drawn, parts = part_at(draws, options.validation, options.test), np.full(len(targets), -1)
    parts[rows] = np.where(cleaner.distinct(prints, targets[rows], drawn), drawn, -1)
    cleaner.count_imputed(int(np.isnan(features[parts >= 0]).sum()))
    return parts


def survey(paths: Sequence[Path], options: TabularOptions) -> dict[str, Any]:
    """The columns, each text's values, and the labels of a target that is text or has just two values."""
    tables = [read_sheet(path, options, [options.target, *options.features]) for path in paths]
    features = options.features or [*usable_columns(tables, options.target, MAX_INPUTS)]
    found: dict[str, Any] = {"features": features}
    found["categories"] = {
        name: names_in(tables, name)
        for name in features
        if is_text(tables, name) and (options.features or kind_of(cells_in(tables, name)) == "categories")
    }
    if "classes" not in options.model_fields_set:
        is_binary = (
            pd.concat(cells_in(tables, options.target)).nunique() < 9 and len(names_in(tables, options.target)) == 2
        )
        found["classes"] = (
            classes_in(tables, options.target, MAX_CLASSES) if is_binary or is_text(tables, options.target) else []
        )
    if options.cuts:
        _check_cuts(tables, options)
    return found


def _check_cuts(tables: Sequence[Table], options: TabularOptions) -> None:
    """A site may write its numbers its own way, so what cannot be read here is left to it."""
    try:
        values = np.concatenate([_numbers(table, options.target, options) for table in tables])
    except BractError:
        return
    if len(values := values[np.isfinite(values)]) and not np.ptp(np.searchsorted(options.cuts, values)):
        raise BractError(
            f"The cuts put every row in one class: {options.target!r} runs from {values.min():g} to {values.max():g}.",
            "Give task.classes in the column's unit.",
        )


def _numbers(table: Table, name: str, options: TabularOptions) -> Floats:
    try:
        return numbers_of(table, name, options.decimal, options.missing)
    except BractError as error:
        if "task.missing" in error.remedy or not (
            is_text([table], name) or table.cells[column_key(name)].nunique() < 10
        ):
            raise
        option = "classes" if name == options.target else "categories"
        raise BractError(
            error.cause, f"Correct it; or if the column is text, list its values in task.{option}."
        ) from None


def _places(table: Table, name: str, known: list[str], option: str | None) -> Floats:
    places = places_of(table, name, known, option)
    return np.where(places == NO_LABEL, np.nan, places)
