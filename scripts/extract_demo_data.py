"""Make the demo's five load profiles from SimBench's wheel.

pip download --no-deps simbench==1.6.3
python scripts/extract_demo_data.py simbench-1.6.3-py3-none-any.whl
"""

import sys
import zipfile
from pathlib import Path

import pandas as pd

SOURCE = "simbench/networks/1-complete_data-mixed-all-0-sw/LoadProfile.csv"
# The first profile of each of the first five commercial classes.
PROFILES = {"trade": "G0-A", "office": "G1-A", "evening": "G2-A", "plant": "G3-A", "shop": "G4-A"}


def main(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as archive, archive.open(SOURCE) as file:
        table = pd.read_csv(file, sep=";")
    local = pd.DatetimeIndex(pd.to_datetime(table.pop("time"), format="%d.%m.%Y %H:%M"))
    # The source keeps summer time, which skips one hour and repeats another; UTC+1 all year does neither.
    table.index = local.tz_localize("Europe/Berlin", ambiguous="infer").tz_convert("Etc/GMT-1").tz_localize(None)
    folder = Path(__file__).parent.parent / "simulation" / "demo"
    for site, profile in PROFILES.items():
        hourly = table[f"{profile}_pload"].resample("1h").mean().rename("load")
        hourly.to_csv(folder / f"{site}.csv", float_format="%.4f", date_format="%Y-%m-%d %H:%M", lineterminator="\n")


if __name__ == "__main__":
    main(sys.argv[1])
