"""A member's table, read once."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..crypto.fixed import Floats
from ..proto.errors import BractError, printable
from ..proto.schema import suggest
from ..proto.trades import MOST_CLASSES, MOST_COLUMNS, Schema
from ..tasks.columns import is_text, kind_of, names_of, numbers_of
from ..tasks.table import Table, column_key, named, read_table
from ..tasks.training import TableOptions, class_key, class_names

Texts = NDArray[np.object_]


@dataclass(frozen=True)
class Sheet:
    path: Path
    lines: NDArray[np.int64]
    columns: dict[str, Floats | Texts]
    """By `column_key`. A missing number is NaN. A text is its `class_key`, and empty if it is missing."""
    idle: list[str]
    """The columns that number or name the rows."""
    target: str
    labels: Texts

    @classmethod
    def read(
        cls, path: Path, target: str, options: TableOptions, *, labelled: bool = True, texts: Collection[str] = ()
    ) -> "Sheet":
        """If it must be `labelled`, the rows without a label are left out. `texts` are text, whatever they hold."""
        table, key = named(read_table(path, options), [target, *texts]), column_key(target)
        if labelled and key not in table.cells:
            near = suggest(target, [f"{each:.40}" for each in table.spelt.values()][-30:])
            raise BractError(f"{path} has no column {target!r:.60}.", f"Correct --target. {near}")
        labels = names_of(table, target).to_numpy() if labelled else np.full(len(table.cells), "?", object)
        if not (kept := labels != "").any():
            raise BractError(f"{path} has no label in its column {target!r:.60}.", "Give it rows with labels.")
        names = [name for name in table.spelt if name != key]
        if not 0 < len(names) <= MOST_COLUMNS:
            raise BractError(f"{path} has {len(names):,} columns beside the target.", f"Give 1 to {MOST_COLUMNS:,}.")
        columns = _whole_numbers(table, [name for name in names if name not in texts])
        columns |= {name: _column(table, name, options, name in texts) for name in names if name not in columns}
        distinct = (name for name in names if 2 * len(pd.unique(columns[name][:200])) > min(len(labels), 200))
        idle = [name for name in distinct if not kind_of([table.cells[name]])]
        columns = {name: columns[name][kept] for name in names}
        return cls(path, table.cells.index.to_numpy()[kept], columns, idle, key, labels[kept])

    @cached_property
    def schema(self) -> Schema:
        if len(classes := class_names(self.labels)) > MOST_CLASSES:
            raise BractError(
                f"{self.path} has {len(classes):,} different labels, and a tree takes {MOST_CLASSES}.",
                "Set --target to a column of classes.",
            )
        kinds = {
            printable(name): "text" if values.dtype == object else "empty" if np.isnan(values).all() else "number"
            for name, values in self.columns.items()
        }
        table = {"columns": kinds, "target": printable(self.target), "classes": [*map(printable, classes)]}
        return Schema.model_validate(table)

    def numbered(self, classes: list[str]) -> NDArray[np.int64]:
        """Each label's place in `classes`, or -1."""
        places, (codes, labels) = {class_key(name): at for at, name in enumerate(classes)}, pd.factorize(self.labels)
        return np.array([places.get(class_key(printable(label)), -1) for label in labels], np.int64)[codes]


def _whole_numbers(table: Table, names: list[str]) -> dict[str, Floats | Texts]:
    """The columns of nothing else, all at once. A wide table of counts or pixels has few distinct cells."""
    codes, cells = pd.factorize(table.cells[names].to_numpy().ravel("F"))
    values = np.array(
        [float(cell) if cell.isascii() and cell.isdigit() and len(cell) < 16 else np.nan for cell in cells]
    )
    columns = values[codes].reshape(len(names), len(table.cells))
    return {name: column for name, column in zip(names, columns, strict=True) if not np.isnan(column).any()}


def _column(table: Table, name: str, options: TableOptions, text: bool) -> Floats | Texts:
    if not (text or is_text([table], name)):
        return numbers_of(table, name, options.decimal, missing=[])  # a tree sets such a number apart by itself
    codes, names = pd.factorize(names_of(table, name))
    return np.array([*map(class_key, names)], object)[codes]
