"""Dates and times as people spell them."""

import warnings
from pathlib import Path

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ..proto.errors import BractError
from .table import first_line

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_UNIX = r"[12]\d{9}(?:\d{3})?"
_DATE = (
    r"(?:[a-z]{3,9},? )?"  # a weekday
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d\d|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH} \d\d?,? \d{{4}}"
    rf"|(?:19|20)\d{{6}}(?:[t ]\d|(?:\d\d){{0,3}}$)|{_UNIX}$)"
)
_CLOCK = r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?|\.\d\d\.\d\d)(?: ?[ap]m)?"
_YEAR_FIRST = "%y-%m-%d"
_PACKED = r"(?:19|20)\d\d[01]\d[0-3]\d[0-2]\d(?:[0-5]\d){0,2}"
"""Such as 2024091500. As Unix time, that would be after 2030."""
# pandas guesses no format with a two-digit year.
_SHORT_YEARS = [
    f"{date}{clock}"
    for date in ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%y", "%d %b %y", _YEAR_FIRST)
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
]


def is_date(column: "pd.Series[str]") -> "pd.Series[bool]":
    return column.str.match(_DATE, case=False)


def is_clock(column: "pd.Series[str]") -> "pd.Series[bool]":
    """Which cells hold a time of day alone."""
    return column.str.fullmatch(_CLOCK, case=False)


def read_times(path: Path, column: "pd.Series[str]", *, day_first: bool | None) -> "pd.Series[pd.Timestamp]":
    """A column's times. Those with an offset become UTC, and of a range `from - to` the start counts."""
    if _all_match(column, _PACKED):
        column = column.str[:8] + "T" + column.str[8:].str.ljust(6, "0")
    elif _all_match(column, _UNIX):
        return pd.to_datetime(column.str.ljust(13, "0").astype("int64"), unit="ms")
    if " - " in column.iloc[0]:
        column = column.str.split(" - ").str[0]
    readings = {form: _parse(column, form) for form in _formats(column, day_first)}
    spans = {form: times.max() - times.min() for form, times in readings.items() if times.notna().all()}
    # Where days are taken for years, a month of readings lasts decades.
    if any(form.startswith(_YEAR_FIRST) for form in spans):
        spans = {form: span for form, span in spans.items() if span <= 10 * min(spans.values())}
    whole = [readings[form] for form in spans]
    if not whole:
        best = max(readings.values(), key=lambda times: times.count())
        line = first_line(best.isna())
        raise BractError(
            f"{path}, line {line}: cannot read the time {column[line]!r:.40}.",
            "Spell all times one way, such as 2024-03-31 14:00, and any zone as an offset such as +02:00.",
        )
    for other in whole[1:]:
        if (differs := other != whole[0]).any():
            line = first_line(differs)
            raise BractError(
                f"{path}, line {line}: in {column[line]!r} the day or the month could come first.",
                "Set task.day_first to true or false.",
            )
    return whole[0]


def _all_match(column: "pd.Series[str]", pattern: str) -> bool:
    return bool(column.iloc[:1].str.fullmatch(pattern).all() and column.str.fullmatch(pattern).all())


def _formats(column: "pd.Series[str]", day_first: bool | None) -> list[str]:
    """The formats that fit the first time, and agree with `day_first`."""
    first = column.iloc[:1]
    if _parse(first, "ISO8601").notna().all():
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when only the other order fits
        guesses = [
            guess_datetime_format(text, dayfirst=order)
            for text in column.iloc[:24]  # "12:00 AM" alone defeats the guess
            for order in (False, True)
        ]
    forms = dict.fromkeys(form for form in (*guesses, *_SHORT_YEARS) if form)
    fitting = [form for form in forms if _has_order(form, day_first) and _parse(first, form).notna().all()]
    return fitting or ["ISO8601"]


def _has_order(form: str, day_first: bool | None) -> bool:
    if "%m" not in form or "%d" not in form:
        return True
    leads = form.index("%d") < form.index("%m")
    if form.startswith(_YEAR_FIRST):
        return day_first is None
    return not leads if form.startswith("%Y") else day_first in (None, leads)


def _parse(column: "pd.Series[str]", form: str) -> "pd.Series[pd.Timestamp]":
    times = pd.to_datetime(column, format=form, utc=True, errors="coerce").dt.tz_localize(None)
    # Meters end a day at 24:00, and spreadsheets write midnight as the bare date.
    if (late := times.isna() & column.str.contains(r"[ T]24:00")).any():
        times = times.fillna(_parse(column[late].str.replace("24:00", "00:00"), form) + pd.Timedelta(days=1))
    if times.isna().any() and " %H" in form:
        times = times.fillna(_parse(column[times.isna()], form.split(" %H")[0]))
    return times
