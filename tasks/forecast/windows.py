"""A series cut by time into training, validation and test windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ...crypto.fixed import Floats
from ...proto.errors import BractError
from ..cleaner import Cleaner
from ..split import Labels
from .options import ForecastOptions

CONTEXT_FEATURES = 10
_WEEK, _MONDAY = 7 * 86_400, 4 * 86_400
FILLED_GAP = 3
"""An input carries its last value over this many missing steps."""


@dataclass(frozen=True)
class Batch:
    """Windows, each scaled by what was known at its origin: the first step that it forecasts."""

    inputs: Tensor
    context: Tensor
    """The origin's place in the week, and the window's level and spread."""
    targets: Tensor
    """NaN where the site has no reading."""
    level: Tensor
    spread: Tensor


@dataclass(frozen=True)
class Windows:
    """One site's series and the origins of each part. No part's targets reach into the next part."""

    series: "pd.Series[float]"
    window: int
    horizon: int
    unit: float
    """The standard deviation of the training part. The tensors count in it, from `offset`."""
    offset: float
    known: Tensor
    actual: Tensor
    calendar: Tensor
    train: Tensor
    validation: Tensor
    test: Tensor
    cleaner: Cleaner
    sites: int = 1
    """How many sites' data it pools."""
    target_factor: float = 1.0
    mirrored: bool = False
    """Whether the training targets are turned upside down about each window's level."""

    def batch(self, origins: Tensor, *, training: bool = False) -> Batch:
        inputs = self.known.unfold(0, self.window, 1)[origins - self.window]
        targets = self.actual.unfold(0, self.horizon, 1)[origins]
        if training:
            targets = targets * self.target_factor + (self.target_factor - 1) * self.offset / self.unit
        inputs, context, level, spread = framed(inputs, self.calendar[origins])
        if training and self.mirrored:
            targets = 2 * level - targets
        return Batch(inputs, context, (targets - level) / spread, level, spread)

    @torch.no_grad()
    def forecast(self, model: nn.Module, origins: Tensor) -> Tensor:
        """In `unit`s from `offset`."""
        batch = self.batch(origins)
        forecast: Tensor = model(batch.inputs, batch.context) * batch.spread + batch.level
        return forecast

    def in_own_units(self, model: nn.Module, origins: Tensor) -> Floats:
        return (self.forecast(model, origins).double() * self.unit + self.offset).cpu().numpy()


def cut(
    path: Path, series: "pd.Series[float]", options: ForecastOptions, cleaner: Cleaner, device: torch.device
) -> Windows:
    window, horizon = options.count(options.window), options.count(options.horizon)
    train_start, train_end, test_start = _bounds(series, options)
    known = cleaner.fill_gaps(series, FILLED_GAP)
    usable = usable_origins(series, known, options)
    parts = {
        name: torch.from_numpy(usable[(usable >= start) & (usable + horizon <= end)]).to(device)
        for name, start, end in (
            ("training", train_start + window, train_end),
            ("validation", train_end, test_start),
            ("test", max(test_start, 7 * options.day), len(series)),  # the baseline looks a week back
        )
    }
    for name, origins in parts.items():
        if not len(origins):
            times = series.dropna().index.to_series()
            if (gap := times.diff().max()) > (times.iloc[-1] - times.iloc[0]) / 10 and len(times) > window:
                end = times[times.diff() == gap].iloc[0]
                raise BractError(
                    f"{path} has no value between {end - gap} and {end}, which leaves it no {name} window.",
                    "Correct any stray date, or keep only the rows on one side of the gap.",
                )
            steps = max(
                (window + horizon + 1) / (1 - options.test - options.validation),
                (horizon + 1) / min(options.test, options.validation),
                7 * options.day + horizon,
            )
            raise BractError(
                f"{path} has too little data: its {series.count()} steps hold no {name} window "
                f"of {window} steps in and {horizon} out.",
                f"Give at least {int(np.ceil(steps / options.day))} days without long gaps, or shorten task.window "
                f"or task.horizon{', or lengthen task.history' if options.history else ''}.",
            )

    train, validation, test = parts.values()
    return replace(whole(path, series, known, options, cleaner, device), train=train, validation=validation, test=test)


def usable_origins(series: "pd.Series[float]", known: "pd.Series[float]", options: ForecastOptions) -> Labels:
    """Those with a whole window before them, and a value to forecast."""
    window, horizon = options.count(options.window), options.count(options.horizon)
    whole_input = known.notna().rolling(window).sum().shift(1) == window
    some_target = series.notna().rolling(horizon).sum().shift(1 - horizon) > 0
    return np.flatnonzero(whole_input & some_target)


def whole(
    path: Path,
    series: "pd.Series[float]",
    known: "pd.Series[float]",
    options: ForecastOptions,
    cleaner: Cleaner,
    device: torch.device,
    *,
    ahead: int = 0,
) -> Windows:
    """The series as tensors, with no origin chosen yet. `known` has its short gaps filled, and `ahead` steps follow."""
    training = series.iloc[slice(*_bounds(series, options)[:2])]
    offset, unit = float(training.mean()), float(training.std())
    if not unit > 1e-9 * abs(offset):
        raise BractError(
            f"{path}: column {series.name!r} never changes in the training part.",
            "Set task.value to the right column.",
        )
    times = pd.date_range(series.index[0], periods=len(series) + ahead, freq=options.resample)

    def tensor(values: "pd.Series[float]") -> Tensor:
        return torch.tensor(((values.reindex(times) - offset) / unit).to_numpy(), dtype=torch.float32, device=device)

    calendar = calendar_at(torch.tensor(times.to_numpy("datetime64[s]").astype(np.int64), device=device))
    spans, none = (options.count(options.window), options.count(options.horizon)), torch.zeros(0).long()
    return Windows(
        series.reindex(times), *spans, unit, offset, tensor(known), tensor(series), calendar, none, none, none, cleaner
    )


def _bounds(series: "pd.Series[float]", options: ForecastOptions) -> tuple[int, int, int]:
    """Where the training, the validation and the test part start."""
    train_end = round(len(series) * (1 - options.test - options.validation))
    train_start = max(0, train_end - options.count(options.history)) if options.history else 0
    return train_start, train_end, round(len(series) * (1 - options.test))


def pool(parts: Sequence[Windows]) -> Windows:
    """The series end to end, each in its own unit, to train on."""
    starts = np.cumsum([0, *(len(part.known) for part in parts[:-1])]).tolist()
    return replace(
        parts[0],
        known=torch.cat([part.known for part in parts]),
        actual=torch.cat([part.actual for part in parts]),
        calendar=torch.cat([part.calendar for part in parts]),
        train=torch.cat([part.train + start for part, start in zip(parts, starts, strict=True)]),
        sites=len(parts),
    )


def calendar_at(seconds: Tensor) -> Tensor:
    """Each time's place in its week, as the sine and cosine of 1, 2, 3 and 7 turns a week. Times count from 1970."""
    week = ((seconds - _MONDAY) % _WEEK).double() / _WEEK
    angles = 2 * math.pi * week[:, None] * week.new_tensor([1, 2, 3, 7])
    return torch.cat([angles.sin(), angles.cos()], dim=1).float()


def framed(inputs: Tensor, calendar: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Windows as the model takes them, their context, and the level and spread that they were scaled by."""
    level = inputs.mean(dim=1, keepdim=True)
    # The floor keeps a flat window, such as a holiday, from blowing up what follows it.
    spread = (inputs - level).square().mean(dim=1, keepdim=True).sqrt() + 0.1
    return (inputs - level) / spread, torch.cat([calendar, level.clamp(-3, 3), spread.log()], dim=1), level, spread
