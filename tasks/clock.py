"""Clock changes. A series is evenly spaced in steady time, and its owner reads it by the clock on the wall."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

_RULES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Atlantic/Azores", "America/New_York", "America/Havana"),
    *("America/Mexico_City", "America/Santiago", "America/Sao_Paulo", "Australia/Sydney", "Pacific/Auckland"),
    *("Asia/Jerusalem", "Asia/Beirut", "Africa/Cairo"),
)
"""One zone for each set of days and hours at which clocks change. Their offsets from UTC play no part."""
_OFFSET = re.compile(
    r"\d:\d\d[\d:.]* ?(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])([01]\d)(?::?([0-5]\d))?)(?:$| - )", re.IGNORECASE
)
_HOUR = timedelta(hours=1)


@dataclass(frozen=True)
class Clock:
    """How a file tells the time. Steady time is its winter time."""

    zone: tzinfo | None = None
    winter: timedelta = timedelta()
    """Steady time's offset from UTC."""
    has_offsets: bool = False

    def own(self, steady: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Steady times as the file would give them."""
        if self.zone is None:
            return steady
        local = (steady - self.winter).tz_localize("UTC").tz_convert(self.zone)
        return local if self.has_offsets else local.tz_localize(None)

    def __str__(self) -> str:
        if self.has_offsets:
            return f"with offsets, shown in the last one, {self.zone}"
        if self.zone:
            return f"local, with clock changes on the days and hours of {self.zone}"
        return "no offsets, and no clock change"


def steadied(times: "pd.Series[pd.Timestamp]", spelt: "pd.Series[str]") -> "tuple[pd.Series[pd.Timestamp], Clock]":
    """`times` are in the file's order, and in UTC if they are `spelt` with offsets."""
    if not _OFFSET.search(spelt.iloc[latest := int(times.argmax())]):
        return _by_rules(times)
    sign, hours, minutes = (part for _, part in spelt.str.extract(_OFFSET).fillna("0").items())
    offsets = pd.to_timedelta((sign + hours).astype(int) * 60 + (sign + minutes).astype(int), unit="min")
    zone = timezone(last := offsets.iloc[latest])
    if times.sort_values().diff().median() > _HOUR:  # a day's reading belongs to that day, in summer too
        return times + offsets, Clock(zone, last, has_offsets=True)
    return times + offsets.min(), Clock(zone, offsets.min(), has_offsets=True)


def _by_rules(times: "pd.Series[pd.Timestamp]") -> "tuple[pd.Series[pd.Timestamp], Clock]":
    """A skipped or repeated hour counts as a clock change only where some zone has one at that very hour."""
    best, clock, fewest = times, Clock(), _irregular(times)
    if not fewest or times.min().year < 1970 or times.max().year > 2200:
        return best, clock
    in_order = times[::-1] if times.diff().median() < timedelta() else times
    is_first_pass = (in_order.groupby(in_order).cumcount() % 2 == 0)[times.index].to_numpy()
    for zone in map(ZoneInfo, _RULES):
        local = times.dt.tz_localize(zone, ambiguous=is_first_pass, nonexistent="NaT")
        if local.notna().all():
            winter = min(zone.utcoffset(datetime(times.max().year, month, 1)) or timedelta() for month in (1, 7))
            if (count := _irregular(steady := local.dt.tz_convert(None) + winter)) < fewest:
                best, clock, fewest = steady, Clock(zone, winter), count
    return best, clock


def _irregular(times: "pd.Series[pd.Timestamp]") -> int:
    """How many steps are not the usual one. None counts if they are too long to show a clock change."""
    steps = np.diff(np.sort(times.to_numpy()))
    if not (forward := steps[steps > np.timedelta64(0)]).size or (usual := np.median(forward)) > np.timedelta64(_HOUR):
        return 0
    return int((abs(steps - usual) > usual / 2).sum())
