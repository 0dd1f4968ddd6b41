"""From a site's file to one evenly spaced series."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ...proto.errors import BractError
from ..cleaner import Cleaner
from ..clock import Clock, steadied
from ..numbers import check_sentinels, is_number, read_numbers
from ..table import first_line, is_missing, read_table, spilt_cell
from ..times import is_clock, is_date, read_times
from .options import ForecastOptions, spelt

MAX_STEPS = 5_000_000
_SAMPLE = 200
_MIDNIGHT, _HOUR = r"[ T]00:00(:00(\.0+)?)?$", r"[01]?\d|2[0-4]"
_HOUR_NAME = re.compile(r"(hour|hr|he|stunde|heure|hora|ora|uur)(\b|_)", re.IGNORECASE)
_WITH_UNIT = r"-?\d[\d.,]* ?[kKMGm]?(?:W|Wh|VA|A|V)"


@dataclass(frozen=True)
class Readings:
    path: Path
    columns: tuple[str, str]
    """The names of the time and the value."""
    rows: int
    kept: pd.DataFrame
    """By line, in order of time: the steady `time`, and the `value`."""
    clock: Clock

    @cached_property
    def spacing(self) -> timedelta:
        """The usual time from one to the next."""
        usual: timedelta = self.kept["time"].drop_duplicates().diff().median()
        return usual

    def are_too_sparse_for(self, step: timedelta) -> bool:
        return self.spacing > 1.1 * step

    def lengthened(self, step: timedelta) -> timedelta:
        """`step`, or a longer one if these readings need that."""
        return max(step, step_for(self.spacing) or step)

    def series(self, step: timedelta) -> "pd.Series[float]":
        """Their mean over each step. A step without one is NaN."""
        first, last = self.kept["time"].min(), self.kept["time"].max()
        if (last - first).total_seconds() > MAX_STEPS * step.total_seconds():
            raise BractError(
                f"{self.path} runs from {first} to {last}, which is over {MAX_STEPS:,} steps.",
                "Correct any stray date, or set a longer task.resample.",
            )
        if self.are_too_sparse_for(step):
            raise BractError(
                f"{self.path} has a value every {spelt(self.spacing)}, less often than task.resample asks for.",
                f'Set task.resample = "{spelt(longer)}".'
                if (longer := step_for(self.spacing))
                else "Give at least one value a day.",
            )
        return self.kept.set_index("time")["value"].resample(step).mean().rename(self.columns[1])


def step_for(spacing: timedelta) -> timedelta | None:
    """The shortest step of whole minutes that divides a day, and that readings so far apart fill."""
    steps = (timedelta(minutes=minutes) for minutes in range(1, 1441) if not 1440 % minutes)
    return next((step for step in steps if spacing <= 1.02 * step), None)


def read_series(path: Path, options: ForecastOptions, cleaner: Cleaner) -> "pd.Series[float]":
    return read_readings(path, options, cleaner).series(options.resample)


def read_readings(path: Path, options: ForecastOptions, cleaner: Cleaner) -> Readings:
    table = read_table(path, options)
    rows = _data_rows(path, table.cells)
    # "18.00.00" is a time of day, though it has the shape of a date.
    dated = _mostly(lambda cells: is_date(cells) & ~is_clock(cells))
    time = _column(path, rows, "time", options.time or _start_of_range(path, rows, dated, options), dated)
    stamps, hour = _stamps(rows, time)
    if not options.value and is_clock(rows.columns.to_series()).sum() > 10:
        raise BractError(f"{path} has a column for each time of day.", "Give it a row for each reading.")
    value = _column(path, rows.drop(columns=[time, *hour]), "value", options.value, _holds_values)
    times, clock = steadied(read_times(path, stamps, day_first=options.day_first), stamps)
    values = read_numbers(table, rows[value], decimal=options.decimal)
    if options.missing is None and options.limits is None:
        check_sentinels(table, values, outliers=True)
    kept = pd.DataFrame({"time": times, "value": values}).dropna()
    possible = kept["value"].between(*options.limits or (-np.inf, np.inf))
    kept = kept[cleaner.screen(possible & ~kept["value"].isin(options.missing or []))]
    kept = kept[cleaner.distinct(kept["time"], kept["value"])]
    _check_repeats(path, kept["time"])
    readings = Readings(path, (time, value), len(rows), kept.sort_values("time"), clock)
    return _uncounted(readings, options.counter, cleaner)


def _stamps(rows: pd.DataFrame, time: str) -> "tuple[pd.Series[str], list[str]]":
    """Each row's date and time of day as one text, and the column that gave the latter, if another did."""
    clocks = [name for name in rows.columns if name != time and _mostly(is_clock)(rows[name])]
    hours = [name for name in rows.columns if _HOUR_NAME.match(name) and rows[name].str.fullmatch(_HOUR).all()]
    hours = hours if hours and rows[time].duplicated().any() else []
    # A spreadsheet's date has a time too, which is midnight.
    if not (clocks or hours) or (dates := rows[time].str.replace(_MIDNIGHT, "", regex=True)).str.contains(":").any():
        return rows[time], []
    if clocks:
        return dates + " " + rows[clocks[0]].str.replace(r"^(\d+)\.(\d+)\.", r"\1:\2:", regex=True), clocks[:1]
    numbers = rows[hours[0]].astype(int)
    starts = numbers - min(1, numbers.min())  # hours 1 to 24 are named for their end
    return dates + " " + starts.astype(str).str.zfill(2) + ":00", hours[:1]


def _uncounted(readings: Readings, is_counter: bool | None, cleaner: Cleaner) -> Readings:
    """From a running total, what it gains until the next reading. A gap or a reset gives no value."""
    gains = readings.kept["value"].diff().shift(-1)
    if is_counter is None and len(gains) > 48 and (gains < 0).mean() < 0.002 and (gains > 0).mean() > 0.2:
        raise BractError(
            f"{readings.path}: column {readings.columns[1]!r} only rises, like a meter's running total.",
            "To forecast what it gains in each step, set task.counter = true; or else false.",
        )
    if not is_counter:
        return readings
    kept, steps = readings.kept.assign(value=gains).iloc[:-1], readings.kept["time"].diff().shift(-1)
    kept = kept[cleaner.screen(((gains >= 0) & (steps < 1.5 * readings.spacing)).iloc[:-1])]
    _check_repeats(readings.path, kept["time"])
    return replace(readings, kept=kept)


def _start_of_range(
    path: Path, rows: pd.DataFrame, dated: "Callable[[pd.Series[str]], bool]", options: ForecastOptions
) -> str | None:
    """Of two columns of times, the first, if the second says when the next row begins."""
    if len(names := [name for name in rows.columns if dated(rows[name])]) != 2 or not rows[names[1]].all():
        return None
    start, end = (read_times(path, rows[name], day_first=options.day_first) for name in names)
    is_range = (end - start).median() == start.sort_values().diff().median()
    return names[0] if is_range else None


def _data_rows(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows from the first dated one to the last, under the names in the header."""
    columns = [column for _, column in cells.items()]
    dated = is_date(max(columns, key=lambda column: int(is_date(column.iloc[:_SAMPLE]).sum())))
    # A title such as "Exported, 2024-01-31" can hold a date too, but starts no run of them.
    starts = dated & dated.shift(-1, fill_value=False)
    if not starts.any():
        raise BractError(
            f"{path} has no column of times, or fewer than two rows.",
            "Give it times such as 2024-03-31 14:00 in one column and values in another; in a spreadsheet, format day "
            'numbers as dates. For a table without times, set task.name = "tabular" and task.target to a column.',
        )
    above, rows = cells.loc[: first_line(starts) - 1], cells.loc[first_line(starts) : dated[dated].index[-1]]
    used = [column for column in rows.columns if (rows[column] != "").any()]
    filled = (above[used] != "").sum(axis=1)
    header = above[used].iloc[-1 - int(filled[::-1].argmax())].tolist() if len(above) else [""] * len(used)
    rows = rows[used][(rows[used] != header).any(axis=1)]  # joined exports repeat their header
    for column, name in zip(used[1:], header[1:], strict=True):
        # An unquoted decimal comma spills into a cell that has no name.
        if len(above) and not name and column == cells.columns[-1] and rows[column].str.fullmatch(r"[\d.]*").all():
            raise spilt_cell(path, first_line(rows[column] != ""))
    names = [name or f"column {number}" for number, name in enumerate(header, 1)]
    return rows.set_axis([f"{name} ({i + 1})" if name in names[:i] else name for i, name in enumerate(names)], axis=1)


def _mostly(test: "Callable[[pd.Series[str]], pd.Series[bool]]") -> "Callable[[pd.Series[str]], bool]":
    def judge(column: "pd.Series[str]") -> bool:
        sample = column.iloc[:: len(column) // _SAMPLE + 1]
        return bool(test(sample[~is_missing(sample)]).mean() > 0.5)

    return judge


def _holds_values(column: "pd.Series[str]") -> bool:
    start = column.iloc[:_SAMPLE].tolist()
    if any(start == [str(first + i) for i in range(len(start))] for first in (0, 1)):
        return False  # row numbers
    return _mostly(_are_amounts)(column)


def _are_amounts(cells: "pd.Series[str]") -> "pd.Series[bool]":
    """Those with a unit cannot be read, but must not be passed over for another column."""
    return is_number(cells, ".") | is_number(cells, ",") | cells.str.fullmatch(_WITH_UNIT)


def _column(
    path: Path, rows: pd.DataFrame, option: str, chosen: str | None, fits: "Callable[[pd.Series[str]], bool]"
) -> str:
    """The column that the option names, or else the only one that fits."""
    listed = ", ".join(repr(name) for name in rows.columns[:20]) or "none other"
    if chosen is not None:
        for name in sorted(rows.columns, key=lambda name: name != chosen):
            if name.casefold() == chosen.strip().casefold():
                return name
        raise BractError(f"{path} has no column {chosen!r}.", f"Set task.{option} to one of its columns: {listed}.")
    found = [name for name in rows.columns if fits(rows[name])]
    if not found:
        raise BractError(
            f"{path} has no {option} column.",
            f"Add one, or set task.{option} to one of its columns: {listed}.",
        )
    if len(found) > 1:
        raise BractError(
            f"{path} has several columns that could be the {option}: {', '.join(map(repr, found[:20]))}.",
            f"Set task.{option} to the one you mean.",
        )
    return found[0]


def _check_repeats(path: Path, times: "pd.Series[pd.Timestamp]") -> None:
    if times.nunique() < 2:
        raise BractError(f"{path} has too little data: fewer than two values.", "Give it several weeks of readings.")
    # A meter may correct a few readings; much more than that is several series in one file.
    if (repeated := times.duplicated()).mean() > 0.02:
        line = first_line(repeated)
        raise BractError(
            f"{path}, line {line}: {times[line]} comes again with another value, as do many other times.",
            "Keep one meter's readings in a file, each with its time of day.",
        )
