import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.errors import BractError
from bract.tasks import formats
from bract.tasks.cleaner import Cleaner
from bract.tasks.columns import read_frame
from bract.tasks.forecast.options import ForecastOptions
from bract.tasks.forecast.series import read_series
from roads import reactions

TABLE = reactions(60).assign(pressure=lambda table: table["pressure"].mask(table["id"] == 7))


def save(table, path):
    write = {".xlsx": table.to_excel, ".parquet": table.to_parquet}.get(path.suffix, table.to_csv)
    write(path, index=False)
    return path


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "xlsx", "parquet"])
def test_every_format_gives_the_same_table_and_the_same_series(tmp_path, ending):
    pd.testing.assert_frame_equal(read_frame(save(TABLE, tmp_path / f"a.{ending}")), TABLE, check_dtype=False)
    series = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=60, freq="h"), "load": TABLE["yield"]})
    found = read_series(save(series, tmp_path / f"b.{ending}"), ForecastOptions(), Cleaner())
    assert ([*found.index], [*found]) == ([*series["time"]], [*series["load"]])


def test_a_workbook_with_several_sheets_needs_one_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        TABLE[:5].to_excel(book, sheet_name="Notes", index=False)
        TABLE.to_excel(book, sheet_name="2024", index=False, startrow=3, startcol=2)
    with pytest.raises(BractError, match=r"'Notes', '2024'.*task\.sheet"):
        read_frame(path)
    assert read_frame(path, sheet=2024).shape == TABLE.shape


@pytest.mark.parametrize("ending", ["csv.gz", "csv.bz2", "csv.xz", "csv.zip", "xlsx", "parquet"])
def test_a_damaged_file_is_read_or_explained(tmp_path, ending):
    whole = save(TABLE, path := tmp_path / f"a.{ending}").read_bytes()

    @given(st.integers(0, len(whole) - 1), st.integers(1, 255), st.booleans())
    def damage(place, change, cut):
        path.write_bytes(whole[:place] + (b"" if cut else bytes([whole[place] ^ change]) + whole[place + 1 :]))
        try:
            assert len(read_frame(path)) == len(TABLE)
        except BractError as error:
            assert str(path) in error.cause and error.remedy

    damage()


def test_what_cannot_be_read_says_what_to_do(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a.csv", "a"), archive.writestr("b.csv", "b")
    save(TABLE, tmp_path / "big.xlsx"), save(TABLE, tmp_path / "big.parquet")
    monkeypatch.setattr(formats, "MAX_CELLS", 100)
    faults = {"two.zip": "2 files", "old.xls": "Save it as", "none.xlsx": "No such", "none.parquet": "No such"}
    for name, words in (faults | dict.fromkeys(["big.xlsx", "big.parquet"], "over the limit")).items():
        with pytest.raises(BractError, match=words):
            read_frame(tmp_path / name)


def test_a_sentinel_in_a_table_is_named_and_an_option_settles_it(tmp_path):
    path = save(TABLE.assign(heat=TABLE["heat"].mask(TABLE["id"] == 3, -999)), tmp_path / "a.csv")
    with pytest.raises(BractError, match=r"line 5: -999 .* 'heat'.*task\.missing = \[-999\]"):
        read_frame(path)
    assert read_frame(path, missing=[-999])["heat"].count() == 59
    assert read_frame(path, missing=[])["heat"].min() == -999


def test_needed_columns_come_first_as_they_were_asked_for(tmp_path):
    path = save(TABLE, tmp_path / "a.csv")
    assert [*read_frame(path, "Pressure", "heat")] == ["Pressure", "heat", "id", "catalyst", "yield"]
    with pytest.raises(BractError, match=r"no column 'cold'.*It has id, heat"):
        read_frame(path, "cold")
