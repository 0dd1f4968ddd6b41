"""Training a labeller on rows with and without labels, and its recommendations."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...proto.cleaning import Cleaning
from ...proto.confusion import Confusion
from ...proto.errors import BractError, listed
from ..base import Task, Turn
from ..cleaner import Cleaner
from ..columns import NO_LABEL, places_of, read_sheet
from ..descent import adamw, descent
from ..metrics import brier, classification, confusion
from ..portable import Portable, of_table
from ..rows import Rows
from ..split import Labels, part_of, repeat_by_nature
from ..table import column_key, is_missing
from ..training import TableOptions
from . import sheet
from .network import Labeller, moments, standard
from .options import LabellingOptions

_VOTING_ROWS, _EXPLAINED_ROWS, _BATCH = 1024, 4096, 1024
_FEW_LABELS = 20
_NEIGHBOURS, _BLOCK = 5, 8192
_SURE = 0.9
_SHOWN = 3
"""How many features a recommendation names."""


@dataclass(frozen=True)
class Sheets:
    train: Rows
    """Only here can a row lack a label."""
    validation: Rows
    test: Rows
    cleaner: Cleaner
    options: LabellingOptions
    sites: int = 1
    """How many sites' data it pools."""

    @cached_property
    def labelled(self) -> Rows:
        return self.train[self.train.labels != NO_LABEL]

    @cached_property
    def neighbours(self) -> Tensor:
        """The graph of eq 10: each training row's nearest, within blocks so that the time grows with the rows."""
        numbers, texts = self.train.features.tensor_split([len(self.options.features)], dim=1)
        points = torch.hstack([standard(numbers, *moments(numbers)), texts.sin().nan_to_num().float()])
        blocks = -(-len(points) // _BLOCK)
        nearest = torch.empty(len(points), min(_NEIGHBOURS + 1, len(points)), dtype=torch.long, device=points.device)
        for start in range(blocks):
            block = points[start::blocks]
            found = [
                torch.cdist(some, block).topk(nearest.shape[1], largest=False)[1] for some in torch.split(block, _BATCH)
            ]
            nearest[start::blocks] = start + blocks * torch.cat(found)
        return nearest[:, -_NEIGHBOURS:]


class Labelling(Task[Sheets]):
    options_type = LabellingOptions
    options: LabellingOptions
    site_options = (*TableOptions.model_fields, "missing", "labelled")
    headline = "accuracy"

    def model(self) -> nn.Module:
        return Labeller(self.options)

    def survey(self, paths: Sequence[Path]) -> dict[str, Any]:
        return {} if self.options.classes and self.options.columns else sheet.survey(paths, self.options)

    def load(self, path: Path, device: torch.device) -> Sheets:
        options, cleaner = self.options, Cleaner()
        options.require_surveyed()
        table = read_sheet(path, options, [options.target, *options.columns])
        features = sheet.features_of(table, options)
        labels = places_of(table, options.target, options.classes, "classes")
        prints = [hashlib.sha256(row.tobytes()).digest() for row in features]
        if repeat_by_nature(np.array(prints, object)):
            prints = [hashlib.sha256(b"%d" % place).digest() for place in range(len(prints))]
        parts = np.where(labels == NO_LABEL, 0, part_of(prints, options.validation, options.test))
        hidden = part_of([each[8:] for each in prints], 0, 1 - options.labelled) > 0
        kept = cleaner.screen(~np.isnan(features).all(axis=1))
        kept[kept] = cleaner.distinct(np.array(prints, object)[kept], labels[kept], parts[kept])
        cleaner.count_imputed(int(np.isnan(features[kept]).sum()))
        labels = np.where(hidden & (parts == 0), NO_LABEL, labels)
        rows = Rows(torch.tensor(features, device=device), torch.tensor(labels, device=device))
        train, validation, test = (rows[np.flatnonzero(kept & (parts == part))] for part in range(3))
        return Sheets(train, validation, test, cleaner, options)

    def size(self, data: Sheets) -> int:
        return len(data.train) if len(data.labelled) else 0

    def cleaning(self, data: Sheets) -> Cleaning:
        return data.cleaner.report(small=len(data.labelled) < _FEW_LABELS)

    def scales(self, model: nn.Module) -> dict[str, float]:
        """The first round sets the scaling, which would drown all that the sites have learnt."""
        return {"scaling": 0.1}

    def train(self, model: nn.Module, data: Sheets, turn: Turn) -> None:
        assert isinstance(model, Labeller)
        options = self.options
        model.fit_scaling(data.train.features)
        optimizer = adamw(model, options.learning_rate, options.weight_decay, small=self.cleaning(data).small)
        for _ in descent(optimizer, turn, options.steps * data.sites):
            batch = data.labelled[torch.randint(len(data.labelled), [options.batch_size])]
            loss = functional.cross_entropy(model(model.blurred(batch.features, options.noise)), batch.labels)
            # An untrained model's guesses would only confirm themselves.
            if (trust := min(1, 3 * turn.start)) and (options.unlabelled or options.smoothness):
                loss += trust * self._unlabelled_loss(model, data)
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()

    def error(self, model: nn.Module, data: Sheets) -> float | None:
        if not len(rows := data.validation or data.labelled):
            return None
        rows = rows.thinned(_VOTING_ROWS)
        return brier(_scores(model, rows.features).softmax(dim=1), rows.labels)

    def metrics(self, model: nn.Module, data: Sheets) -> dict[str, float]:
        if not len(data.test):
            return {}
        figures = classification(_scores(model, data.test.features).cpu(), data.test.labels.cpu())
        return figures | self.perturbation_costs(model, data.test.thinned(_EXPLAINED_ROWS))

    def confusion(self, model: nn.Module, data: Sheets) -> Confusion | None:
        if not len(data.test):
            return None
        return confusion(_scores(model, data.test.features), data.test.labels, self.options.classes)

    def perturbation_costs(self, model: nn.Module, rows: Rows) -> dict[str, float]:
        """The accuracy lost when three of each row's features take other rows' values: the salient ones, or any."""
        random, features = np.random.default_rng(0), rows.features
        others = torch.tensor(random.permuted(features.cpu().numpy(), axis=0), device=features.device)
        chances, salience = _explained(model, features)
        rankings = {"salient_cost": salience, "random_cost": features.new_tensor(random.random(features.shape))}

        def cost(ranking: Tensor) -> float:
            changed = features.where(ranking.argsort(descending=True).argsort() >= _SHOWN, others)
            before, after = ((each.argmax(dim=1) == rows.labels).sum() for each in (chances, _scores(model, changed)))
            return float(before - after) / len(rows)

        return {name: cost(ranking) for name, ranking in rankings.items()}

    def predict(self, model: nn.Module, path: Path, device: torch.device) -> pd.DataFrame:
        """For each row by its line: the likeliest label, its probability, and the features that speak most for it."""
        options = self.options
        table = read_sheet(path, options, options.columns)
        features = torch.tensor(sheet.features_of(table, options), device=device)
        chances, salience = (each.cpu() for each in _explained(model, features))
        (confidence, labels), top = chances.max(dim=1), salience.topk(min(_SHOWN, len(options.columns)))
        answer = {"line": table.cells.index, "label": np.array(options.classes)[labels.numpy()]}
        answer["confidence"] = confidence.double().numpy().round(4)
        for rank, (values, places) in enumerate(zip(top.values.T.numpy(), top.indices.T.numpy(), strict=True), 1):
            answer[f"feature_{rank}"] = np.where(values > 0, np.array(options.columns)[places], "")
            answer[f"salience_{rank}"] = np.where(values > 0, values.round(3), math.nan)
        return pd.DataFrame(answer | {"missing": features.isnan().sum(dim=1).cpu().numpy()})

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        """The model knows a category by its hash alone, which ONNX cannot work out."""
        options, codes = self.options, {}
        if options.categories:
            if not path:
                raise BractError(
                    f"The model does not hold the values of {listed(options.categories)}.",
                    "Give a file that has them with --data.",
                )
            table = read_sheet(path, options, options.categories)
            for name in options.categories:
                cells = table.cells[column_key(name)]
                codes[name] = {cell: sheet.bucket_of(cell) for cell in cells[~is_missing(cells)].unique()}
        portable = of_table(model, lambda rows: model(rows).softmax(dim=1), options.features, codes)
        return replace(portable, classes=options.classes)

    def portion(self, data: Sheets, pick: Callable[[Labels], Labels]) -> Sheets:
        """The rows without a label count as one more class. All sites share the test part."""
        train, validation = (part[pick(part.labels.cpu().numpy())] for part in (data.train, data.validation))
        return replace(data, train=train, validation=validation)

    def pooled(self, parts: Sequence[Sheets]) -> Sheets:
        return replace(parts[0], train=Rows.joined([part.train for part in parts]), sites=len(parts))

    def tampered(self, data: Sheets, factor: float) -> Sheets:
        wrong = torch.rand(len(data.train)).to(data.train.labels.device) < abs(factor - 1)
        return _relabelled(data, (data.train.labels + wrong) % len(self.options.classes))

    def flipped(self, data: Sheets) -> Sheets:
        return _relabelled(data, len(self.options.classes) - 1 - data.train.labels)

    def _unlabelled_loss(self, model: Labeller, data: Sheets) -> Tensor:
        """Eq 8's fit to the model's own sure answers, under more noise; and eq 10's Laplacian, on sampled edges."""
        options, count = self.options, 2 * self.options.batch_size
        picks, features = torch.randint(len(data.train), [count]), data.train.features
        near = data.neighbours[picks, torch.randint(data.neighbours.shape[1], [count])]
        blurred = model.blurred(features[picks], 2 * options.noise)
        plain, noisy, beside = model(torch.cat([features[picks], blurred, features[near]])).split(count)
        confidence, guesses = plain.detach().softmax(dim=1).max(dim=1)
        fit = (functional.cross_entropy(noisy, guesses, reduction="none") * (confidence > _SURE)).mean()
        roughness = (plain.softmax(dim=1) - beside.softmax(dim=1)).square().sum(dim=1).mean()
        loss: Tensor = options.unlabelled * fit + options.smoothness * roughness
        return loss


@torch.no_grad()
def _scores(model: nn.Module, features: Tensor) -> Tensor:
    return torch.cat([model(some) for some in torch.split(features, _BATCH)])


def _explained(model: nn.Module, features: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's probability, and each feature's salience for the likeliest."""
    assert isinstance(model, Labeller)
    chances = _scores(model, features).softmax(dim=1)
    batches = torch.split(features, _BATCH), torch.split(chances.argmax(dim=1), _BATCH)
    return chances, torch.cat([*map(model.salience, *batches)])


def _relabelled(data: Sheets, labels: Tensor) -> Sheets:
    return replace(data, train=Rows(data.train.features, labels.where(data.train.labels != NO_LABEL, NO_LABEL)))
