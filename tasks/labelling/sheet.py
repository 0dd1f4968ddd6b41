"""From a site's file to numbers: its rows' features."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...crypto.fixed import Floats
from ..columns import classes_in, numbers_of, read_sheet, usable_columns
from ..table import Table, column_key, is_missing
from ..training import class_key
from .options import MAX_FEATURES, LabellingOptions

BUCKETS = 251
"""A category is known by its name's hash, so that sites need agree on no list of them."""


def bucket_of(category: str) -> int:
    return zlib.crc32(class_key(category).encode()) % BUCKETS


def features_of(table: Table, options: LabellingOptions) -> Floats:
    """A column for each feature, then for each category's bucket. What is missing is NaN."""
    columns = [numbers_of(table, name, options.decimal, options.missing) for name in options.features]
    for name in options.categories:
        cells = table.cells[column_key(name)]
        buckets = cells.map({cell: bucket_of(cell) for cell in cells.unique()})
        columns.append(buckets.mask(is_missing(cells)).to_numpy(np.float64))
    return np.column_stack(columns)


def survey(paths: Sequence[Path], options: LabellingOptions) -> dict[str, Any]:
    tables = [read_sheet(path, options, [options.target]) for path in paths]
    found = {"classes": options.classes or classes_in(tables, options.target, 1000)}
    if not options.columns:
        kinds = usable_columns(tables, options.target, MAX_FEATURES)
        found |= {kind: [name for name in kinds if kinds[name] == kind] for kind in ("features", "categories")}
    return found
