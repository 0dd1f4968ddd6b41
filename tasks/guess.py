"""Which task some data is for, where no configuration says."""

from collections.abc import Container
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..proto.errors import BractError
from .formats import read_lines
from .table import column_key
from .training import TableOptions
from .trajectory.tracks import COLUMNS


def guess_task(data: Path, options: Container[str]) -> str:
    """`options` are those that the user has set."""
    if data.is_dir():
        return "mnist" if any(data.glob("*idx3*")) else "vision"
    if "target" in options:
        return "tabular"
    with suppress(BractError):  # the task's own reading will say what is wrong
        top = islice(read_lines(data, TableOptions(), "")[1], 50)
        if any({*COLUMNS} <= {*map(column_key, row)} for _, row in top):
            return "trajectory"
    return "forecast"
