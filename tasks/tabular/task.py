"""Judging and using a network on a table of measurements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ...crypto.fixed import Floats
from ...proto.cleaning import Cleaning
from ...proto.confusion import Confusion
from ...proto.errors import BractError
from .. import metrics
from ..base import Task, Turn
from ..cleaner import Cleaner
from ..columns import read_sheet
from ..portable import Portable, of_table
from ..rows import Rows
from ..split import Labels, quantile_classes
from ..training import TableOptions
from . import sheet
from .network import Network
from .options import TabularOptions
from .ranking import ranked
from .scaling import Moments, sums_of
from .training import train_local_units, train_round

MOST_WEIGHTS = 2500
"""For `lm` and `br`, whose step takes the square of that in memory and the cube in time."""
_VOTING_ROWS, _BATCH = 8192, 2**15
_FEW_ROWS = 100
_MOMENTUM = 0.85


@dataclass(frozen=True)
class Measurements:
    """A regressor's labels are numbers."""

    train: Rows
    validation: Rows
    test: Rows
    cleaner: Cleaner


class Tabular(Task[Measurements]):
    options_type = TabularOptions
    options: TabularOptions
    site_options = (*TableOptions.model_fields, "missing", "hidden", "optimizer", "steps", "split", "blocks", "prefer")
    by_unit = ("inner", "outer")
    longest_update = 2.0  # optimisers differ in how far they go

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.headline, self.chartered = "accuracy" if self.options.labels else "mae", options

    def model(self) -> Network:
        return Network(self.options, self._shared_units)

    def survey(self, paths: Sequence[Path]) -> dict[str, Any]:
        return sheet.survey(paths, self.options)

    def load(self, path: Path, device: torch.device) -> Measurements:
        options, cleaner = self.options, Cleaner()
        options.require_surveyed()
        self._check_size()
        table = read_sheet(path, options, [options.target, *options.columns])
        features, targets = sheet.features_of(table, options, strict=True), sheet.targets_of(table, options)
        del table  # it is many times the size of its numbers
        parts = sheet.parts_of(features, targets, options, cleaner)
        labels = torch.tensor(np.nan_to_num(targets), dtype=torch.long if options.labels else torch.float64)
        rows = Rows(torch.from_numpy(features).to(device), labels.to(device))
        train, validation, test = (rows[np.flatnonzero(parts == part)] for part in range(3))
        return Measurements(train, validation, test, cleaner)

    def size(self, data: Measurements) -> int:
        return len(data.train)

    def cleaning(self, data: Measurements) -> Cleaning:
        return data.cleaner.report(small=0 < len(data.train) < _FEW_ROWS)

    def statistics(self, data: Measurements) -> Floats | None:
        if self.options.ranges:
            return None
        columns = self.model().expanded(data.train.features.cpu())
        return sums_of(
            (columns if self.options.labels else torch.column_stack([columns, data.train.labels.cpu()])).numpy()
        )

    def scale_by(self, model: nn.Module, totals: Floats) -> None:
        _network(model).scale_by(Moments.of(totals))

    def doubt(self, data: Measurements, totals: Floats) -> str | None:
        options, own = self.options, self.statistics(data)
        assert own is not None
        names = [name for name in options.columns for _ in options.categories.get(name, [name])] + [options.target]
        misfits = Moments.of(totals).misfits(Moments.of(own))
        return f"they do not fit the column {names[misfits[0]]!r:.80}" if misfits else None

    def scales(self, model: nn.Module) -> dict[str, float]:
        return {"scaling": 0, "correlations": 0}

    def momentum_for(self, sites: int, rounds: int) -> float:
        return _MOMENTUM * (sites > 1 and self.options.rehearsal > 0)

    def held_units(self) -> int:
        return min(self.options.hidden, self._shared_units)

    def train(self, model: nn.Module, data: Measurements, turn: Turn) -> None:
        train_round(_network(model), data.train, data.validation, self.options, turn)

    def widened(self, model: nn.Module, data: Measurements) -> tuple[nn.Module, dict[str, Any]] | None:
        state, width = model.state_dict(), self.options.hidden
        shared = int(state["outer"].any(dim=1).nonzero().flatten()[-1:].sum()) + 1
        if shared >= width or not (len(data.train) and state["outer"].any()):
            return None
        own = Network(self.options, width).to(state["outer"].device)
        for key, tensor in own.state_dict().items():
            kept = slice(shared if key in self.by_unit else None)
            tensor[kept] = state[key][kept]
        train_local_units(own, shared, data.train, data.validation, self.options)
        return own, {"hidden": width}

    def error(self, model: nn.Module, data: Measurements) -> float | None:
        if not len(rows := data.validation or data.train):
            return None
        rows, judge = rows.thinned(_VOTING_ROWS), metrics.brier if self.options.labels else metrics.relative_rmse
        return judge(_answers(model, rows.features), rows.labels)

    def metrics(self, model: nn.Module, data: Measurements) -> dict[str, float]:
        judge = metrics.classification if self.options.labels else metrics.regression
        return judge(_answers(model, data.test.features).cpu(), data.test.labels.cpu()) if len(data.test) else {}

    def confusion(self, model: nn.Module, data: Measurements) -> Confusion | None:
        if not (self.options.labels and len(data.test)):
            return None
        return metrics.confusion(_answers(model, data.test.features), data.test.labels, self.options.labels)

    def predict(self, model: nn.Module, path: Path, device: torch.device) -> pd.DataFrame:
        table = read_sheet(path, self.options, self.options.columns)
        features = torch.from_numpy(sheet.features_of(table, self.options, strict=False)).to(device)
        found = features, _network(model).standard(features), _answers(model, features)
        return ranked(table, self.options, *(each.cpu().numpy() for each in found))

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        options, whitening = self.options, _network(model).whitening()
        codes = {name: {value: place for place, value in enumerate(options.categories[name])} for name in options.texts}
        portable = of_table(model, lambda rows: model(rows, whitening), options.numbers, codes)
        return replace(portable, classes=options.labels, about=portable.about | {"target": options.target})

    def portion(self, data: Measurements, pick: Callable[[Labels], Labels]) -> Measurements:
        """All sites share the test part."""
        strata = np.asarray if self.options.labels else quantile_classes
        train, validation = (part[pick(strata(part.labels.cpu().numpy()))] for part in (data.train, data.validation))
        return replace(data, train=train, validation=validation)

    def pooled(self, parts: Sequence[Measurements]) -> Measurements:
        return replace(parts[0], train=Rows.joined([part.train for part in parts]))

    def tampered(self, data: Measurements, factor: float) -> Measurements:
        labels, classes = data.train.labels, len(self.options.labels)
        wrong = torch.rand(len(labels)).to(labels.device) < abs(factor - 1)
        return replace(
            data, train=Rows(data.train.features, (labels + wrong) % classes if classes else labels * factor)
        )

    def flipped(self, data: Measurements) -> Measurements:
        labels, classes = data.train.labels, len(self.options.labels)
        return replace(data, train=Rows(data.train.features, (classes - 1 if classes else 2 * labels.mean()) - labels))

    @property
    def _shared_units(self) -> int:
        return int(self.chartered.get("hidden", TabularOptions.model_fields["hidden"].default))

    def _check_size(self) -> None:
        options, outputs = self.options, len(self.options.labels) or 1
        each = options.inputs + 1 + outputs
        if options.optimizer in ("lm", "br") and (weights := options.hidden * each + outputs) > MOST_WEIGHTS:
            raise BractError(
                f"A site's {options.hidden} units have {weights:,} weights, and optimizer {options.optimizer} "
                f"takes {MOST_WEIGHTS:,}, since it solves a system of that size in every step.",
                'Set its own optimizer, or else task.optimizer, to "scg" or "adam"; '
                f"or lower its hidden to {(MOST_WEIGHTS - outputs) // each}.",
            )


def _network(model: nn.Module) -> Network:
    assert isinstance(model, Network)
    return model


@torch.no_grad()
def _answers(model: nn.Module, features: Tensor) -> Tensor:
    whitening = _network(model).whitening()
    return torch.cat([model(some, whitening) for some in torch.split(features, _BATCH)])
