"""The forecast that follows a file's last reading, with an interval from the model's errors on that file."""

import logging
import math
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from ...crypto.fixed import Floats
from ...proto.errors import BractError
from ..cleaner import Cleaner
from ..split import Labels
from .interval import Errors
from .options import ForecastOptions, spelt
from .series import read_readings
from .windows import FILLED_GAP, Windows, usable_origins, whole

_LOOKED_BACK = timedelta(weeks=52)
_MOST_ERRORS, _BATCH = 2**22, 512
_logger = logging.getLogger(__name__)


def outlook(model: nn.Module, path: Path, options: ForecastOptions, device: torch.device) -> pd.DataFrame:
    readings = read_readings(path, options, cleaner := Cleaner())
    if readings.are_too_sparse_for(options.resample):
        raise BractError(
            f"{path} has a value every {spelt(readings.spacing)}, "
            f"and the model needs one every {spelt(options.resample)}.",
            "Give readings at least that close, or train a model with a longer task.resample.",
        )
    series, window = readings.series(options.resample), options.count(options.window)
    known = cleaner.fill_gaps(series, FILLED_GAP)
    if (unbroken := int(known.notna()[::-1].cummin().sum())) < window:
        raise BractError(
            f"{path} ends with {unbroken:,} steps of {spelt(options.resample)} that have no long gap, and the model "
            f"reads {window:,}.",
            f"Give the last {spelt(window * options.resample)}, with at most {FILLED_GAP} steps in a row missing.",
        )
    data = whole(path, series, known, options, cleaner, device, ahead=options.count(options.horizon))
    origin = len(series)
    (forecast,) = data.in_own_units(model, torch.tensor([origin], device=device))
    errors = _past_errors(model, data, usable_origins(series, known, options), options)
    band = errors.band(np.array([origin]), options.coverage)
    coverage = errors.coverage(options.coverage, round(origin * (1 - options.test)))
    if band is None:
        _logger.warning("%s is too short to show the model's errors. For an interval, give 5 days more.", path)
    below, above = np.full((2, len(forecast)), math.nan) if band is None else band[:, 0]
    floor = np.minimum(forecast, 0) if series.min() >= 0 else -math.inf
    digits = 5 - math.floor(math.log10(data.unit))
    return pd.DataFrame(
        {
            "time": readings.clock.own(pd.DatetimeIndex(data.series.index[origin:])),
            "forecast": forecast.round(digits),
            "lower": np.maximum(forecast + below, floor).round(digits),
            "upper": (forecast + above).round(digits),
            "coverage": round(coverage, 3),
        }
    )


def _past_errors(model: nn.Module, data: Windows, origins: Labels, options: ForecastOptions) -> Errors:
    origins = origins[origins > len(data.series) - _LOOKED_BACK // options.resample]
    if len(origins) * data.horizon > _MOST_ERRORS:
        origins = np.sort(np.random.default_rng(0).choice(origins, _MOST_ERRORS // data.horizon, replace=False))
    batches = torch.split(torch.tensor(origins, device=data.known.device), _BATCH)
    forecasts: list[Floats] = [data.in_own_units(model, each) for each in batches if len(each)]
    actual = data.series.to_numpy()[origins[:, None] + np.arange(data.horizon)]
    return Errors(origins, actual - np.concatenate(forecasts) if forecasts else actual, options.day)
