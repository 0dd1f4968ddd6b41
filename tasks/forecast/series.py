"""From a site's file to one evenly spaced series."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from ...proto.errors import BractError
from ..cleaner import Cleaner
from ..table import first_line, is_missing, is_number, read_numbers, read_table, spilt_cell
from ..times import is_clock, is_date, read_times
from .options import ForecastOptions

MAX_STEPS = 5_000_000
_SAMPLE = 200


def read_series(path: Path, options: ForecastOptions, cleaner: Cleaner) -> "pd.Series[float]":
    """The file's values, averaged over each step of `options.resample`. A step without a value is NaN."""
    table = read_table(path, encoding=options.encoding)
    rows = _data_rows(path, table.cells)
    # "18.00.00" is a time of day, though it has the shape of a date.
    time = _column(path, rows, "time", options.time, _mostly(lambda cells: is_date(cells) & ~is_clock(cells)))
    value = _column(path, rows.drop(columns=time), "value", options.value, _holds_values)
    stamps = rows[time]
    clocks = [name for name in rows if _mostly(is_clock)(rows[name])]
    if clocks and not stamps.iloc[:_SAMPLE].str.contains(":").any():
        stamps = stamps + " " + rows[clocks[0]].str.replace(".", ":")
    times = read_times(path, stamps, day_first=options.day_first)
    values = read_numbers(table, rows[value], decimal=options.decimal)
    if options.missing is None and options.limits is None:
        _check_extremes(path, values)
    readings = pd.DataFrame({"time": times, "value": values}).dropna()
    possible = readings["value"].between(*options.limits or (-np.inf, np.inf))
    readings = readings[cleaner.screen(possible & ~readings["value"].isin(options.missing or []))]
    readings = readings[cleaner.distinct(readings["time"], readings["value"])]
    _check_spacing(path, readings["time"], options)
    return readings.set_index("time")["value"].sort_index().resample(options.resample).mean().rename(value)


def _data_rows(path: Path, cells: pd.DataFrame) -> pd.DataFrame:
    """The rows from the first dated one to the last, under the names in the header."""
    columns = [column for _, column in cells.items()]
    dated = is_date(max(columns, key=lambda column: int(is_date(column.iloc[:_SAMPLE]).sum())))
    # A title such as "Exported, 2024-01-31" can hold a date too, but starts no run of them.
    starts = dated & dated.shift(-1, fill_value=False)
    if not starts.any():
        raise BractError(
            f"{path} has no column of times, or fewer than two rows.",
            "Give a CSV file with times such as 2024-03-31 14:00 in one column and values in another. "
            "In a spreadsheet, format day numbers as dates.",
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
    return _mostly(lambda cells: is_number(cells, ".") | is_number(cells, ","))(column)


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


def _check_extremes(path: Path, values: "pd.Series[float]") -> None:
    """Stop at a value far outside all the others, such as -999 for "no reading". Zero is never suspect."""
    distinct = np.unique(values.dropna())
    if len(distinct) < 20:
        return
    low, high = np.quantile(distinct, [0.05, 0.95], method="nearest")
    if (
        odd := (values != 0) & ~values.between(low - 20 * (high - low), high + 20 * (high - low)) & values.notna()
    ).any():
        line = first_line(odd)
        raise BractError(
            f"{path}, line {line}: {values[line]:g} is far outside the other values.",
            f"If it means no reading, set task.missing = [{values[line]:g}]. If it is real, set task.missing = [].",
        )


def _check_spacing(path: Path, times: "pd.Series[pd.Timestamp]", options: ForecastOptions) -> None:
    if len(times) < 2:
        raise BractError(f"{path} has too little data: fewer than two values.", "Give it several weeks of readings.")
    # The end of summer time repeats one hour a year; much more than that is several series in one file.
    if (repeated := times.duplicated()).mean() > 0.02:
        line = first_line(repeated)
        raise BractError(
            f"{path}, line {line}: {times[line]} comes again with another value, as do many other times.",
            "Keep one meter's readings in a file, each with its time of day.",
        )
    first, last = times.min(), times.max()
    if (last - first).total_seconds() > MAX_STEPS * options.resample.total_seconds():
        raise BractError(
            f"{path} runs from {first} to {last}, which is over {MAX_STEPS:,} steps.",
            "Correct any stray date, or set a longer task.resample.",
        )
    spacing = times.sort_values().diff().median()
    if spacing > 1.1 * options.resample:
        minutes = round(spacing / pd.Timedelta(minutes=1))
        unit = next(
            f"{minutes // size}{name}" for size, name in ((1440, "d"), (60, "h"), (1, "min")) if minutes % size == 0
        )
        raise BractError(
            f"{path} has a value every {unit}, less often than task.resample asks for.",
            f'Set task.resample = "{unit}".' if minutes <= 1440 else "Give at least one value a day.",
        )
