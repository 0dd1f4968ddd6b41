"""Training and judging a forecaster."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from ...proto.cleaning import Cleaning
from ...proto.preview import Preview
from ...proto.schema import validate
from ..base import Task, Turn
from ..cleaner import Cleaner
from ..portable import Portable
from ..split import Labels
from .network import Forecaster
from .options import ForecastOptions
from .outlook import outlook
from .portable import portable
from .series import read_series
from .windows import Windows, cut, pool

_VOTING_WINDOWS = 1024
_BATCH = 2048
_FEW_WINDOWS, _AMPLE_WINDOWS = 1000, 4000


class Forecast(Task[Windows]):
    site_options = (*ForecastOptions.reading, "coverage")
    headline = "mae"
    options: ForecastOptions

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = validate(ForecastOptions, options, where="task")

    def model(self) -> nn.Module:
        return Forecaster(self.options)

    def load(self, path: Path, device: torch.device) -> Windows:
        cleaner = Cleaner()
        return cut(path, read_series(path, self.options, cleaner), self.options, cleaner, device)

    def size(self, data: Windows) -> int:
        return len(data.train)

    def cleaning(self, data: Windows) -> Cleaning:
        return data.cleaner.report(small=len(data.train) < _FEW_WINDOWS)

    def scales(self, model: nn.Module) -> dict[str, float]:
        """The recurrent layers, the linear path and the head's weights and bias each count alike.

        Left alone, the recurrent layers' many parameters would drown the few that set a forecast's level.
        """
        sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
        recurrent = sum(size for name, size in sizes.items() if name.startswith("layers."))
        # Adam moves a recurrent weight about four times as far as SGD moves an output weight.
        return {name: recurrent**-0.5 / 4 if name.startswith("layers.") else size**-0.5 for name, size in sizes.items()}

    def train(self, model: nn.Module, data: Windows, turn: Turn) -> None:
        assert isinstance(model, Forecaster)
        steps, start = self.options.steps * data.sites, [parameter.detach().clone() for parameter in model.parameters()]
        rate = self.options.learning_rate * (0.52 + 0.48 * math.cos(math.pi * turn.start))
        # A few weeks of data are soon learnt by heart, and their season with them. All sites regularise
        # alike, by the typical site's size, or the small ones' updates would stand out.
        shortfall = _FEW_WINDOWS / (turn.typical_size or len(data.train))
        scarcity = min(1, shortfall)
        recurrent = torch.optim.AdamW(model.layers.parameters(), lr=rate, weight_decay=10 * scarcity, fused=True)
        # Adam moves every parameter about as far, whatever the error. The outputs take SGD, so that
        # how far they move tells the strategy how far this site's data is from the shared model.
        output_rate = 1.25 * rate * data.horizon
        groups = [
            {"params": model.head.parameters(), "lr": output_rate * 32 / model.head.in_features},
            {"params": model.direct.parameters(), "lr": output_rate * min(1, 168 / data.window)},
        ]
        outputs = torch.optim.SGD(groups, momentum=0.8, weight_decay=min(0.3, 0.003 * shortfall**4), fused=True)
        # They slow to a stop, so that the update is not mostly the noise of the last batches.
        slowing = torch.optim.lr_scheduler.LinearLR(outputs, start_factor=1, end_factor=0, total_iters=steps)
        # Every site takes as many steps, so that none outpulls the rest by having more data.
        picks = torch.randint(len(data.train), (steps, self.options.batch_size))
        blurs = 2 * math.sqrt(scarcity) * torch.randn(*picks.shape, 2)
        for origins, blur in zip(data.train[picks.to(data.train.device)], blurs.to(data.train.device), strict=True):
            batch = data.batch(origins, training=True)
            batch.context[:, -2:] += blur  # the window's level and spread, which give the season away
            errors = model(batch.inputs, batch.context) - batch.targets.nan_to_num()
            model.zero_grad()
            (errors.abs() * batch.targets.isfinite()).mean().backward()
            recurrent.step()
            outputs.step()
            slowing.step()
        # A site with far less data than the rest fits its own few weeks, and would pull the hardest for it.
        reach = min(1, len(data.train) / min(turn.typical_size or _AMPLE_WINDOWS, _AMPLE_WINDOWS)) ** 0.25
        with torch.no_grad():
            for parameter, before in zip(model.parameters(), start, strict=True):
                parameter.lerp_(before, 1 - reach)

    def error(self, model: nn.Module, data: Windows) -> float:
        """The mean absolute error, in standard deviations of the site's training data."""
        picks = torch.linspace(0, len(data.validation) - 1, min(len(data.validation), _VOTING_WINDOWS)).long()
        origins = data.validation[picks.to(data.validation.device)]
        actual = data.actual.unfold(0, data.horizon, 1)[origins]
        return float((data.forecast(model, origins) - actual)[actual.isfinite()].abs().mean())

    def metrics(self, model: nn.Module, data: Windows) -> dict[str, float]:
        """Paper 1, eqs 11-14, with R² centred, over every step ahead of every test origin."""
        values = data.series.to_numpy()
        ahead = np.arange(data.horizon)
        day, week = self.options.day, 7 * self.options.day
        sums = np.zeros(6)
        for origins in torch.split(data.test, _BATCH):
            steps = origins.cpu().numpy()[:, None] + ahead
            actual = values[steps]
            forecast = data.in_own_units(model, origins)
            known = np.isfinite(actual)
            actual, error = actual[known], (forecast - actual)[known]
            centred = actual - data.offset
            sums += [
                len(error),
                abs(error).sum(),
                error @ error,
                actual @ actual,
                centred.sum(),
                centred @ centred,
            ]
        count, absolute, squared, energy, total, scatter = sums
        scatter -= total**2 / count
        figures = {"mae": absolute / count, "rmse": math.sqrt(squared / count)}
        if scatter > 1e-9 * count * data.unit**2:
            figures["r2"] = 1 - squared / scatter
        if energy > 0:
            figures["acc"] = 1 - math.sqrt(squared / energy)
        if naive := [error for period in (day, week) if math.isfinite(error := _naive_mae(data, period))]:
            figures["naive_mae"] = min(naive)
        return {name: float(figure) for name, figure in figures.items()}

    def preview(self, model: nn.Module, data: Windows) -> Preview:
        """Back-to-back forecasts over the first fortnight of the test data."""
        test = data.test.cpu().numpy()
        starts = np.intersect1d(test[0] + np.arange(0, 14 * self.options.day, data.horizon), test)
        forecast = data.in_own_units(model, torch.from_numpy(starts).to(data.test.device)).ravel()
        shown = data.series.iloc[(starts[:, None] + np.arange(data.horizon)).ravel()]
        known = shown.notna().to_numpy()
        return Preview(
            label=str(shown.name),
            times=shown.index[known].tolist(),
            actual=shown[known].tolist(),
            predicted=forecast[known].tolist(),
        )

    def predict(self, model: nn.Module, path: Path, device: torch.device) -> pd.DataFrame:
        return outlook(model, path, self.options, device)

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        return portable(model, self.options, self.load(path, torch.device("cpu")) if path else None)

    def portion(self, data: Windows, pick: Callable[[Labels], Labels]) -> Windows:
        """A window's class is its month. All sites share the validation and the test part."""
        months = pd.DatetimeIndex(data.series.index).month.to_numpy(np.int64)[data.train.cpu().numpy()]
        return replace(data, train=data.train[torch.from_numpy(pick(months)).to(data.train.device)])

    def pooled(self, parts: Sequence[Windows]) -> Windows:
        return pool(parts)

    def tampered(self, data: Windows, factor: float) -> Windows:
        return replace(data, target_factor=factor)

    def flipped(self, data: Windows) -> Windows:
        return replace(data, mirrored=True)

    def tampering_success(self, model: nn.Module, unattacked: nn.Module, data: Windows) -> float:
        """The share of test forecasts that lie more than 5% of the actual value above the unattacked model's."""
        moved = []
        for origins in torch.split(data.test, _BATCH):
            actual = data.series.to_numpy()[origins.cpu().numpy()[:, None] + np.arange(data.horizon)]
            shift = data.in_own_units(model, origins) - data.in_own_units(unattacked, origins)
            moved.append((shift * np.sign(actual) > 0.05 * abs(actual))[np.isfinite(actual)])
        return float(np.concatenate(moved).mean())


def _naive_mae(data: Windows, period: int) -> float:
    """The test error of repeating the last `period` steps before each origin."""
    values, origins = data.series.to_numpy(), data.test[data.test >= period].cpu().numpy()
    total, count = 0.0, 0
    for ahead in range(data.horizon):
        errors = abs(values[origins + ahead] - values[origins - period + ahead % period])
        total, count = total + np.nansum(errors), count + int(np.isfinite(errors).sum())
    return total / count if count else math.nan
