"""From a site's file to unbroken tracks."""

from pathlib import Path

import numpy as np
import pandas as pd

from ...proto.errors import BractError, listed
from ..cleaner import Cleaner
from ..numbers import read_numbers
from ..table import Table, first_line, named, read_table
from .options import TrajectoryOptions

COLUMNS = ["scene", "frame", "vehicle", "x", "y"]
_LARGEST = {"frame": 2.0**53, "x": 1e9, "y": 1e9}
_JUMP = 10
"""In metres. A step that is this much longer than those before it is a dropout, or another vehicle."""


def read_tracks(path: Path, options: TrajectoryOptions, cleaner: Cleaner) -> pd.DataFrame:
    """A row for every frame of every track, in order. A jump or a long gap ends a track, and a short one is bridged.

    Beside the file's columns it has `track`, a number, and `seen`, which is false on a bridge.
    """
    table = named(read_table(path, options), COLUMNS)
    if absent := [name for name in COLUMNS if name not in table.cells]:
        raise BractError(
            f"{path} has no column {listed(absent)}; it has {listed(f'{name:.30}' for name in table.cells)}.",
            f"Give it the header {','.join(COLUMNS)}.",
        )
    rows = table.cells[["scene", "vehicle"]].assign(**{name: _numbers(table, name, options) for name in _LARGEST})
    rows = rows[cleaner.screen(rows.notna().all(axis=1) & (rows["vehicle"] != ""))]
    rows = rows[cleaner.distinct(pd.util.hash_pandas_object(rows, index=False), 0)]
    if (twice := rows.duplicated(["scene", "vehicle", "frame"])).any():
        line = first_line(twice)
        raise BractError(
            f"{table.place(line)}: vehicle {rows['vehicle'][line]!r:.40} has a second place in the same frame.",
            "Give each vehicle of a scene a name of its own, and each recording a scene of its own.",
        )
    if rows.empty:
        raise BractError(f"{path} has no whole row.", "Give each row a frame, a vehicle, an x and a y.")
    return _bridged(table, rows.sort_values(["scene", "vehicle", "frame"]), options, cleaner)


def _numbers(table: Table, name: str, options: TrajectoryOptions) -> "pd.Series[float]":
    numbers = read_numbers(table, table.cells[name], decimal=options.decimal)
    if (odd := (numbers.abs() > _LARGEST[name]) | (numbers % 1 > 0) & (name == "frame")).any():
        line = first_line(odd)
        raise BractError(
            f"{table.place(line)}: {name} cannot be {numbers[line]:g}.", "Number the frames, and give places in metres."
        )
    return numbers


def _bridged(table: Table, rows: pd.DataFrame, options: TrajectoryOptions, cleaner: Cleaner) -> pd.DataFrame:
    leaps = rows.groupby(["scene", "vehicle"], sort=False)["frame"].diff()
    if (step := int(np.gcd.reduce(leaps.dropna().to_numpy(np.int64)))) not in (0, options.stride):
        raise BractError(
            f"The frame numbers in {table.path} rise in steps of {step}, not {options.stride}.",
            f"Set task.stride = {step}, if such a step is one frame at the other sites.",
        )
    leaps /= options.stride
    speeds = np.hypot(rows["x"].diff(), rows["y"].diff()) / leaps
    earlier = speeds.groupby([rows["scene"], rows["vehicle"]], sort=False)
    is_jump = speeds > np.fmin(earlier.shift(1), earlier.shift(2)) + _JUMP
    joined = (leaps <= options.max_gap + 1).to_numpy() & cleaner.screen(~is_jump)
    places = np.where(joined, leaps, 1).astype(np.int64).cumsum() - 1
    every = np.arange(places[-1] + 1)
    tracks = rows.assign(track=(~joined).cumsum()).iloc[np.searchsorted(places, every)].reset_index(drop=True)
    cleaner.count_imputed(len(every) - len(places))
    filled = {name: np.interp(every, places, rows[name]) for name in _LARGEST}
    return tracks.assign(**filled, seen=np.isin(every, places))
