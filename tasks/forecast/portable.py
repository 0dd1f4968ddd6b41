"""A forecaster that takes and gives the series' own units."""

import math

import torch
from torch import Tensor, nn

from ..portable import Portable
from .options import ForecastOptions
from .windows import FILLED_GAP, Windows, calendar_at, framed


def portable(model: nn.Module, options: ForecastOptions, site: Windows | None) -> Portable:
    """The model counts in a site's mean and deviation. Without a site's data, those are inputs too."""

    def function(history: Tensor, start: Tensor, mean: Tensor | None = None, deviation: Tensor | None = None) -> Tensor:
        offset, unit = (
            history.new_tensor(own) if given is None else given[:, None]
            for given, own in zip((mean, deviation), scale, strict=True)
        )
        for _ in range(FILLED_GAP):
            history = history.where(history == history, nn.functional.pad(history[:, :-1], (1, 0), value=math.nan))
        inputs, context, level, spread = framed(((history - offset) / unit).float(), calendar_at(start))
        forecast: Tensor = (model(inputs, context) * spread + level).double() * unit + offset
        return forecast

    scale = (site.offset, site.unit) if site else (0, 1)
    inputs = {"history": torch.zeros(2, options.count(options.window)).double(), "start": torch.zeros(2).long()}
    inputs |= {} if site else {"mean": torch.zeros(2).double(), "deviation": torch.ones(2).double()}
    return Portable(model, function, inputs, "forecast", about={"step_seconds": options.resample.total_seconds()})
