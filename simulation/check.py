"""`check`: how a site's data would be read and cleaned, before anyone trains."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from ..proto.charter import Charter
from ..proto.config import Config, SiteConfig, TaskChoice
from ..proto.errors import BractError, listed
from ..proto.files import PathLike
from ..proto.schema import validate
from ..proto.settings import load_config, load_terms
from ..tasks import check_task, faults_of, make_task
from ..tasks.cleaner import Cleaner
from ..tasks.columns import is_text, names_of, numbers_of, read_sheet
from ..tasks.forecast.options import ForecastOptions, spelt
from ..tasks.forecast.series import read_readings
from ..tasks.forecast.windows import cut
from ..tasks.guess import guess_task
from ..tasks.table import column_key
from ..tasks.training import ColumnOptions
from .survey import surveyed

Facts = Iterator[tuple[str, str]]
_CPU = torch.device("cpu")
_MOST_COLUMNS = 100


def check(
    data: PathLike, *, config: PathLike | None = None, settings: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """What the task makes of `data`, by heading. Raises `BractError` if it cannot be read.

    `config` is a federation.toml or a charter.json, and `settings` are the task's options, or its `name`.
    """
    path, own = Path(data), {key.removeprefix("task."): value for key, value in (settings or {}).items()}
    given, home = _chosen(path, Path(config)) if config else ({"name": guess_task(path, own)}, Path.cwd())
    choice = validate(TaskChoice, given | own, where="task")
    if choice.is_file and "name" not in own and not home:
        raise BractError("The charter's task is a file, and Bract runs none that a charter names.", "Install it.")
    home = Path.cwd() if "name" in own else home
    facts = {"Task": choice.name}
    if isinstance(options := check_task(choice, home), ForecastOptions):
        return facts | dict(_series(path, options, may_lengthen=bool(home) and "resample" not in choice.options))
    choice = surveyed(Config(task=choice, sites={"site": SiteConfig(data=path)}), home or Path.cwd()).task
    task = make_task(choice, home=home)
    if isinstance(task.options, ColumnOptions):
        facts |= _columns(path, task.options)
    elif classes := getattr(task.options, "classes", None):
        facts["Classes"] = listed(classes, 20)
    with faults_of(type(task), choice):
        loaded = task.load(path, _CPU)
        cleaning, size = task.cleaning(loaded), task.size(loaded)
    return facts | {"Cleaning": str(cleaning) or "changes nothing", "Training": f"{size:,} examples"}


def _chosen(data: Path, config: Path) -> tuple[dict[str, Any], Path | None]:
    """The task's table, with what a site that has this data sets for itself; and where its paths start."""
    if config.suffix.lower() == ".json":
        return Charter.read(config).terms.task.model_dump(), None
    table = load_terms(config).task.model_dump()
    try:
        sites = load_config(config).sites.values()
    except BractError:  # a hub's configuration has none
        return table, config.absolute().parent
    own = next((site.options for site in sites if site.data.resolve() == data.resolve()), {})
    return table | own, config.absolute().parent


def _series(path: Path, options: ForecastOptions, *, may_lengthen: bool) -> Facts:
    readings = read_readings(path, options, cleaner := Cleaner())
    times, values, spacing = readings.kept["time"], readings.kept["value"], readings.spacing
    first, last = readings.clock.own(pd.DatetimeIndex(times.iloc[[0, -1]]))
    gaps = (steps := times.diff())[steps > 1.5 * spacing]
    yield "Rows", f"{readings.rows:,}, with {len(values):,} readings"
    yield "Time", f"{readings.columns[0]!r}, from {first} to {last}, every {spelt(spacing)}"
    yield "Clock", str(readings.clock)
    yield "Value", f"{readings.columns[1]!r}, {_extent(values)}"
    yield "Gaps", f"{len(gaps):,}; the longest lacks {spelt(gaps.max() - spacing)}" if len(gaps) else "none"
    yield (
        "Repeats",
        f"{count:,} times have a second value, and get the mean" if (count := times.duplicated().sum()) else "none",
    )
    if may_lengthen:  # as a simulation would
        options = options.model_copy(update={"resample": readings.lengthened(options.resample)})
    series = readings.series(options.resample)
    yield "Steps", f"{len(series):,} of {spelt(options.resample)}, each the mean of its readings"
    try:
        data = cut(path, series, options, cleaner, _CPU)
        training = (
            f"{len(data.train):,} windows, with {len(data.validation):,} to validate and {len(data.test):,} to test"
        )
    except BractError as error:  # the file was read, and other options or a longer one may do
        training = f"would stop. {error}"
    yield "Cleaning", str(cleaner.report(small=False)) or "changes nothing"
    yield "Training", training


def _columns(path: Path, options: ColumnOptions) -> Facts:
    names = [options.target, *options.columns]
    table = read_sheet(path, options, names)
    texts = {*getattr(options, "texts", getattr(options, "categories", ()))}
    yield "Rows", f"{len(table.cells):,}, from line {table.cells.index[0]}"
    for name in names[:_MOST_COLUMNS]:
        if name in texts or is_text([table], name):
            cells = names_of(table, name)
            found, absent = (
                f"text: {listed(f'{each:.30}' for each in cells[cells != ''].unique())}",
                (cells == "").sum(),
            )
        else:
            numbers = pd.Series(numbers_of(table, name, options.decimal, options.missing))
            found, absent = _extent(numbers), numbers.isna().sum()
        yield (
            f"{'Target' if name == options.target else 'Input'} {name!r:.40}",
            found + f"; {absent:,} missing" * bool(absent),
        )
    if unused := [name for key, name in table.spelt.items() if key not in {*map(column_key, names)}]:
        yield "Not used", listed(unused, 20)


def _extent(values: "pd.Series[float]") -> str:
    if not values.count():
        return "no value"
    return f"from {values.min():.10g} to {values.max():.10g}, sum {values.sum():.12g}"
