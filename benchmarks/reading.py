"""Reading a series in each format, beside pandas on the same clean file; and `bract check`, beside importing torch.

The series is in local time, so Bract's side also finds its clock changes.
"""

import argparse
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from demo import timed
from wide import python

from bract.tasks.cleaner import Cleaner
from bract.tasks.forecast.options import ForecastOptions
from bract.tasks.forecast.series import read_series

FORMATS = {
    "csv": ("to_csv", partial(pd.read_csv, parse_dates=["time"])),
    "parquet": ("to_parquet", pd.read_parquet),
    "xlsx": ("to_excel", pd.read_excel),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[8760, 175_000])
    for rows in parser.parse_args().rows:
        times = pd.date_range("2019-01-01", periods=rows, freq="15min", tz="America/Chicago").tz_localize(None)
        table = pd.DataFrame({"time": times, "load": np.random.default_rng(0).normal(100, 20, rows).round(3)})
        for ending, (write, read) in FORMATS.items():
            with tempfile.TemporaryDirectory() as folder:
                getattr(table, write)(path := Path(folder, f"a.{ending}"), index=False)
                ours = partial(read_series, path, ForecastOptions(), Cleaner())
                own, theirs = (min(timeit.repeat(work, number=1, repeat=2)) for work in (ours, partial(read, path)))
                print(
                    f"{rows:,} rows of {ending}: {own:.2f} s, pandas {theirs:.3f} s ({own / theirs:.1f}x). "
                    f"check {timed('check', path):.1f} s, importing torch {python('import torch'):.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
