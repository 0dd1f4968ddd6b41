import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.errors import BractError
from bract.tasks.cleaner import Cleaner
from bract.tasks.forecast.options import ForecastOptions
from bract.tasks.forecast.series import read_readings, read_series
from support import shared

TIMES = pd.date_range("2024-01-30", periods=24 * 16, freq="h")
VALUES = np.round(np.random.default_rng(0).normal(size=len(TIMES)) * 3000, 2)


def read(folder, text, **options):
    (folder / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode(errors="replace"))
    return read_series(folder / "a.csv", ForecastOptions(**options), Cleaner())


def lines(form="{t:%Y-%m-%d %H:%M},{v}", count=None):
    return [
        form.format(t=time, v=value, i=i, e=time.hour + 1)
        for i, (time, value) in enumerate(zip(TIMES, VALUES, strict=True))
    ][:count]


@given(
    separator=st.sampled_from(",;\t|"),
    date=st.sampled_from(
        [
            *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d/%m/%Y %H:%M"),
            *("%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M", "%d.%m.%y %H:%M", "%m/%d/%y %H:%M", "%B %d, %Y %H:%M"),
        ]
    ),
    marks=st.sampled_from([".", ",", ".,", ",.", ", "]),
    title=st.sampled_from([[], ["Load export"], ["Meter{0}7", "Exported{0}2024-05-01", ""]]),
    gaps=st.sampled_from([[], [""], ["{0}"]]),
    newline=st.sampled_from(["\n", "\r\n"]),
    backwards=st.booleans(),
    swapped=st.booleans(),
)
def test_however_a_file_is_saved_it_gives_the_same_series(
    tmp_path, separator, date, marks, title, gaps, newline, backwards, swapped
):
    def row(*cells):
        return separator.join(f'"{cell}"' if separator in cell else cell for cell in cells[:: -1 if swapped else 1])

    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    rows = [row(f"{t:{date}}", f"{v:,.2f}".translate(spelling)) for t, v in zip(TIMES, VALUES, strict=True)]
    rows = rows[:: -1 if backwards else 1]
    text = newline.join([*title, row("TIME", "Load"), *rows[:9], *gaps, *rows[9:], *gaps]).format(separator)
    series = read(tmp_path, "\ufeff" + text)
    assert list(series.index) == list(TIMES)
    assert list(series) == list(VALUES)


@pytest.mark.parametrize(
    ("header", "form", "options"),
    [
        (",time,load", "{i},{t},{v}", {}),
        ("meter,time,load,unit", "A7,{t},{v},kW", {}),
        ("date,hour,load", "{t:%d/%m/%Y},{t:%H:%M},{v}", {}),
        ("from,to,Temp,LOAD", "{t},{t},3.5,{v}", {"time": "From", "value": "load"}),
        ("time,load", "{t.value},{v}", {}),
        ("", "{t},{v}", {}),
        ("date,time,load", "{t:%Y-%m-%d} 00:00:00,{t:%H:%M:%S.%f},{v}", {}),
        ("date,Hour Ending,load", "{t:%m/%d/%Y},{e},{v}", {}),
        ("time,load", "{t:%Y%m%d%H},{v}", {}),
        ("time,load", "{t:%y-%m-%d %H:%M},{v}", {}),
        ("time,load", "{t:%d-%m-%y %H:%M},{v}", {}),
    ],
)
def test_the_two_columns_are_found_among_others(tmp_path, header, form, options):
    rows = [row.replace("000000000,", ",") for row in lines(form)]
    series = read(tmp_path, "\n".join([header, *rows]), **options)
    assert (list(series.index), list(series)) == (list(TIMES), list(VALUES))


def test_resampling_averages_and_leaves_gaps_empty(tmp_path):
    rows = lines()
    rows[4:8] = [f"{time:%Y-%m-%d %H:%M},N/A" for time in TIMES[4:8]]
    series = read(tmp_path, "\n".join(["time,load", *rows]), resample="4h")
    expected = VALUES.reshape(-1, 4).mean(axis=1)
    expected[1] = np.nan
    np.testing.assert_allclose(series, expected)


def test_offsets_are_honoured_across_a_clock_change(tmp_path):
    times = pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Berlin")
    series = read(
        tmp_path, "\n".join(["time,load", *(f"{time},{i * 2}" for i, time in enumerate(times))]), counter=False
    )
    assert list(series) == list(range(0, 120, 2))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "is empty"),
        (["time,load"], {}, "no column of times"),
        (["a,b", "1,2", "3,4"], {}, "no column of times"),
        (["time", *lines("{t}")], {}, "has no value column"),
        (["time,load", *lines()], {"value": "power"}, "no column 'power'.*'load'"),
        (["time,a,b", *lines("{t},{v},{v}")], {}, "several columns that could be the value: 'a', 'b'.*task.value"),
        (["time,load", *lines(count=9), "2024-03-01 00:00,12 kW"], {}, "line 11: '12 kW' .* not a number"),
        (["time,load", *lines(count=9), "2024-03-01 00:00,inf"], {}, "line 11: 'inf'"),
        (["time,load", *lines(count=9), "2024-13-45 00:00,1"], {}, "line 11: cannot read the time"),
        (["time,load", *lines("{t:%d/%m/%Y %H:%M},{v}")[48:200]], {}, "could come first.*task.day_first"),
        (["time;load", *lines("{t};1.234")], {}, "line 2: .*decimals or thousands.*task.decimal"),
        (["time,load", *(row.replace(".", ",") for row in lines())], {}, "line 2: more cells than the header"),
        (["time,load", *lines(), *lines("{t:%Y-%m-%d %H:%M},1")], {}, "comes again with another value"),
        (["time,load", *lines(), "2024-03-01 00:00,1e30"], {}, r"line 386: 1e\+30 is far outside.*task.missing"),
        (["time,load", *lines(), "2024-03-01 00:00,-99999.9"], {}, r"task.missing = \[-99999.9\]"),
        (["time,load", *lines("{t},{i}.5", 60)[::-1]], {}, "only rises.*task.counter"),
        (["time,load", *lines("{t},-200")], {}, r"task.missing = \[-200\]"),
        (["time,load,heat", *lines("{t},{v} kW,{e}")], {}, "could be the value: 'load', 'heat'"),
        (
            ["day," + ",".join(f"{h}:00" for h in range(24)), *lines("{t:%Y-%m-%d}" + ",{v}" * 24)[::24]],
            {},
            "a column for each time",
        ),
        (["time,load", *lines()[::4]], {}, 'every 4h.*task.resample = "4h"'),
        (["time,load", *lines(), "1700-01-01 00:00,1"], {"resample": "15min"}, "stray date"),
    ],
)
def test_a_bad_or_ambiguous_file_names_its_cause(tmp_path, rows, options, message):
    with pytest.raises(BractError, match=message):
        read(tmp_path, "\n".join(rows), **options)


def test_an_option_settles_each_ambiguity(tmp_path):
    text = "\n".join(["time;load", *lines("{t:%d/%m/%Y %H:%M};1.234")[48:200]]).encode("utf-16")
    with pytest.raises(BractError, match=r"not utf-8 text.*task\.encoding"):
        read(tmp_path, text)
    series = read(tmp_path, text, day_first=True, decimal=",", encoding="utf-16")
    assert (series.index[-1], series.iloc[0]) == (TIMES[199], 1234)


@given(st.lists(st.sampled_from([*lines(count=3), "\n", "\n", ",", ";", '"', "time", "1", "\0"]) | st.text(max_size=3)))
def test_any_text_is_read_or_explained(tmp_path, pieces):
    try:
        assert read(tmp_path, "".join(pieces)).count()
    except BractError as error:
        assert error.remedy


@pytest.mark.parametrize(
    ("file", "options", "steps", "ends", "total"),
    [
        (
            "smard_load.csv",
            {"value": "Netzlast [MWh] Originalauflösungen", "resample": "15min"},
            476,
            ["2025-03-28 00:00:00", "2025-04-01 23:45:00"],
            6123615.5,
        ),
        (
            "sma_inverter.csv",
            {"value": "kW", "encoding": "utf-16", "day_first": True, "resample": "5min"},
            288,
            ["2016-06-01 00:00:00", "2016-06-01 23:55:00"],
            79.596,
        ),
        (
            "entsoe_load_dst.csv",
            {"value": "Actual Total Load [MW] - Bulgaria (BG)"},
            337,
            ["2020-10-18 00:00:00", "2020-10-31 23:00:00"],
            1343782,
        ),
        ("uci_air_quality.csv", {"value": "T"}, 400, ["2005-03-18 23:00:00", "2005-04-04 14:00:00"], 6784.9),
    ],
)
def test_real_exports_read_as_their_sources_say(file, options, steps, ends, total):
    readings = read_readings(shared(f"messy/{file}"), options := ForecastOptions(**options), Cleaner())
    series = readings.series(options.resample)
    assert (len(series), series.count(), series.sum()) == (steps, steps, pytest.approx(total))
    assert [*map(str, readings.clock.own(series.index[[0, -1]]))] == ends


def test_a_real_exports_sentinel_is_named_and_then_left_out():
    path = shared("messy/uci_air_quality.csv")
    with pytest.raises(BractError, match=r"task\.missing = \[-200\]"):
        read_series(path, ForecastOptions(value="CO(GT)"), Cleaner())
    gas = read_series(path, ForecastOptions(value="CO(GT)", missing=[-200]), Cleaner())
    assert (gas.count(), gas.sum()) == (394, pytest.approx(740.5))


def test_a_lone_negative_number_may_be_a_sentinel_and_net_load_is_not(tmp_path):
    def text(values):
        return "\n".join(["time,load", *map("{},{}".format, TIMES, values)])

    with pytest.raises(BractError, match=r"line 5: -200 .* task\.missing = \[-200\]"):
        read(tmp_path, text(np.where(np.arange(len(TIMES)) == 3, -200, abs(VALUES) + 900)))
    assert [*read(tmp_path, text(VALUES.round()))] == [*VALUES.round()]


@given(
    zone=st.sampled_from(["Europe/Lisbon", "Europe/Oslo", "Europe/Sofia", "America/Denver", "Australia/Hobart", "UTC"]),
    month=st.integers(1, 12),
    step=st.sampled_from(["15min", "1h"]),
    backwards=st.booleans(),
)
def test_local_times_are_evenly_spaced_across_clock_changes_and_come_back_as_they_were(
    tmp_path, zone, month, step, backwards
):
    local = pd.date_range(start := pd.Timestamp(2023, month, 9), start + pd.Timedelta(days=100), freq=step, tz=zone)
    rows = [*map("{:%Y-%m-%d %H:%M},{}".format, local, range(5, 5 + len(local)))][:: -1 if backwards else 1]
    (path := tmp_path / "a.csv").write_text("\n".join(["time,load", *rows]))
    readings = read_readings(path, options := ForecastOptions(resample=step, counter=False), Cleaner())
    series = readings.series(options.resample)
    assert [*series] == [*range(5, 5 + len(local))]
    assert readings.clock.own(series.index).equals(local.tz_localize(None))


def test_an_hour_that_is_missing_on_an_ordinary_night_stays_a_gap(tmp_path):
    series = read(tmp_path, "\n".join(["time,load", *(row for row in lines() if "02-04 02" not in row)]))
    assert (len(series), series.count()) == (len(TIMES), len(TIMES) - 1)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Tokyo", "Asia/Kolkata"])
def test_a_days_reading_stays_on_its_day_whatever_its_offset(tmp_path, zone):
    days = pd.date_range("2024-02-01", periods=len(VALUES) // 2, tz=zone)
    (path := tmp_path / "a.csv").write_text("\n".join(["time,load", *map("{},{}".format, days, VALUES)]))
    readings = read_readings(path, options := ForecastOptions(resample="1d"), Cleaner())
    series = readings.series(options.resample)
    assert [*series] == [*VALUES[: len(days)]]
    assert str(readings.clock.own(series.index)[-1]) == str(days[-1])


def test_a_running_total_gives_its_gains_but_not_across_a_gap_or_a_reset(tmp_path):
    gains = abs(VALUES).round()
    totals = np.where(np.arange(len(TIMES)) < 300, 10**6, 0) + np.cumsum([0, *gains[:-1]])
    totals[300:] -= totals[300]
    rows = [*map("{},{}".format, TIMES, totals)]
    series = read(tmp_path, "\n".join(["time,total", *rows[:50], *rows[51:]]), counter=True)
    gains[[49, 50, 299]] = np.nan
    np.testing.assert_array_equal(series, gains[:-1])


def test_nines_apart_from_the_other_values_may_be_a_sentinel(tmp_path):
    rows = [*map("{},{}".format, TIMES, np.where(np.arange(len(TIMES)) % 50 == 3, 9999, 1500 + VALUES / 10))]
    with pytest.raises(BractError, match=r"line 5: 9999 "):
        read(tmp_path, "\n".join(["time,load", *rows]))
