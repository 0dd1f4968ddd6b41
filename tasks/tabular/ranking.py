"""Candidate conditions in the order of what the model expects of them."""

from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...crypto.fixed import Floats
from ..table import Table, column_key
from ..training import class_key
from .options import TabularOptions

_UNUSUAL = 4
"""In standard deviations: from here the model has seen few such rows, and guesses."""


def ranked(table: Table, options: TabularOptions, features: Floats, standard: Floats, answers: Floats) -> pd.DataFrame:
    """The answers, the columns that were missing or unusual, and then the file's own."""
    found: dict[str, object] = {"line": table.cells.index}
    if options.labels:
        merit = answers[:, options.preferred]
        found |= {"label": np.array(options.labels)[answers.argmax(axis=1)], "confidence": answers.max(axis=1).round(4)}
        found |= {f"p_{name}": chances.round(4) for name, chances in zip(options.labels, answers.T, strict=True)}
    else:
        merit, found["value"] = -answers if class_key(options.prefer or "") == "low" else answers, answers
    found["missing"] = _named(np.isnan(features), options.columns)
    found["unusual"] = _named(abs(standard[:, : len(options.numbers)]) > _UNUSUAL, options.numbers)
    numbers = dict(zip(map(column_key, options.numbers), features.T, strict=False))
    for key, name in table.spelt.items():
        while name in found or name == "rank":
            name = f"given_{name}"
        found[name] = numbers.get(key, table.cells[key].to_numpy())
    frame = pd.DataFrame(found).take(np.argsort(-merit, kind="stable")).reset_index(drop=True)
    frame.insert(0, "rank", np.arange(1, len(frame) + 1))
    return frame


def _named(marks: NDArray[np.bool_], names: list[str]) -> NDArray[np.object_]:
    named = np.full(len(marks), "", object)
    for row in np.flatnonzero(marks.any(axis=1)):
        named[row] = ", ".join(compress(names, marks[row]))
    return named
