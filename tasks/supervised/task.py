"""Training and judging any model on examples with targets."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ...proto.cleaning import Cleaning
from ...proto.errors import BractError
from ...proto.schema import Options
from ..base import Task, Turn
from ..cleaner import Cleaner
from ..descent import SMALL_DECAY, descent
from ..devices import fast_dtype
from ..portable import Portable
from ..split import Labels, part_of
from ..training import TrainingOptions
from .examples import Examples, Part, Row
from .forward import Forward
from .portable import portable
from .source import Source, count_missing, fingerprint, float_arrays

_VOTING_EXAMPLES = 512
_MOST_SPEED_UP = 5


class Supervised(Task[Examples]):
    """A subclass gives `model` and `examples`. The methods up to `prepare` are there to be overridden."""

    options_type: ClassVar[type[Options]] = TrainingOptions
    options: TrainingOptions
    _narrow: torch.dtype | None = None
    """The model's own type, if that has 16 bits."""

    @abstractmethod
    def examples(self, path: Path) -> Any:
        """A `DataLoader`, a `Dataset` or a list of (input, target); or a tuple of them: (training, test) or
        (training, validation, test). A part that is absent or `None` is cut from the training examples."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        """A new one each round, which gets the last one's state. Its rates fall along a cosine over the run."""
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        rate, decay = self.options.learning_rate, self.options.weight_decay
        return torch.optim.AdamW(trained, rate, weight_decay=decay, fused=True)

    def allows(self, input: Any, target: Any) -> bool:
        """The rule screen: cleaning drops an example for which this is false."""
        return True

    def prepare(self, inputs: Any, *, training: bool) -> Any:
        """A batch of inputs, on the model's device, as the model takes it. This is the place to augment."""
        return inputs

    def load(self, path: Path, device: torch.device) -> Examples:
        cleaner, sources, options = Cleaner(), self._sources(path), self.options
        found = {part: self._scan(source, cleaner) for part, source in sources.items()}
        rows = [row for each in found.values() for row in each]
        if cleaner.unreadable and not rows:
            raise BractError(
                f"Nothing in {path} can be read: cleaning {cleaner.report(small=False)}.", "Check the files."
            )
        inputs, parts = [row.fingerprint for row in rows], np.repeat([*found], [*map(len, found.values())])
        drawn = part_of(inputs, options.validation * (1 not in found), options.test * (2 not in found))
        parts = np.where(parts, parts, drawn)
        if rows and not options.keep_duplicates:
            targets = np.array([fingerprint(row.target) for row in rows], object)
            parts[~cleaner.distinct(np.array(inputs, object), targets, parts)] = -1
        train, validation, test = ([rows[place] for place in np.flatnonzero(parts == part)] for part in range(3))
        arrays = (array for row in train for array in float_arrays(row.source.example(row.index)[0]))
        means = cleaner.means(arrays, sum(row.missing for row in (*train, *validation, *test)))
        for source in sources.values():
            source.means.update(means)
        return Examples(Part(train), Part(validation), Part(test), cleaner, device)

    def size(self, data: Examples) -> int:
        return len(data.train)

    def cleaning(self, data: Examples) -> Cleaning:
        return data.cleaner.report(small=0 < len(data.train) < self.options.small_data)

    def momentum_for(self, sites: int, rounds: int) -> float:
        """A mean of n updates goes 1/n as far as their examples would take one run. This wins the factor back."""
        if self.options.momentum != "auto":
            return self.options.momentum
        return 1 - 1 / max(1, min(sites, math.sqrt(rounds / 2), _MOST_SPEED_UP))

    def train(self, model: nn.Module, data: Examples, turn: Turn) -> None:
        # BatchNorm cannot train on a batch of one, so batches are of even size.
        count, size = max(2, round(self.options.epochs * len(data.train))), self._batch_size(data.train)
        places = data.train.draw(count).tensor_split(min(-(-count // size), count // min(size, 2)))
        forward, optimizer = Forward(model, self._widen(model, data.device), self.prepare), self.optimizer(model)
        for group in optimizer.param_groups if self.cleaning(data).small else ():
            group["weight_decay"] = SMALL_DECAY * group.get("weight_decay", 0)
        scaler = torch.GradScaler(data.device.type, init_scale=2.0**10, enabled=forward.dtype == torch.float16)
        batches = data.train.batches(places, data.device)
        for step, (*inputs, targets) in zip(descent(optimizer, turn, len(places)), batches, strict=True):
            targets = (data.poison(targets) if data.poison else targets).to(data.device, non_blocking=True)
            outputs = forward(inputs, training=True)
            if not step:
                self._check(outputs, data.train)
            scaler.scale(self.loss(outputs, targets)).backward()  # type: ignore[no-untyped-call]
            scaler.step(optimizer)
            scaler.update()

    def error(self, model: nn.Module, data: Examples) -> float | None:
        """A site too small to hold examples back votes by its training data."""
        if not len(part := data.validation or data.train):
            return None
        places = np.linspace(0, len(part) - 1, min(len(part), _VOTING_EXAMPLES)).astype(np.int64)
        return self._error(*self.outputs(model, part.only(places), data.device))

    def metrics(self, model: nn.Module, data: Examples) -> dict[str, float]:
        return self._metrics(*self.outputs(model, data.test, data.device)) if len(data.test) else {}

    @torch.no_grad()
    def outputs(self, model: nn.Module, part: Part, device: torch.device) -> tuple[Tensor, Tensor]:
        """The model's outputs for all of `part`, and their targets."""
        forward = Forward(model, self._widen(model, device), self.prepare)
        places = torch.split(torch.arange(len(part)), self._batch_size(part))
        batches = [(forward(inputs, training=False), targets) for *inputs, targets in part.batches(places, device)]
        outputs, targets = (torch.cat(column).cpu() for column in zip(*batches, strict=True))
        self._check(outputs, part)
        return outputs, targets

    def predict(self, model: nn.Module, path: Path, device: torch.device) -> pd.DataFrame:
        """An answer for each example, in order. Their targets play no part."""
        rows = []
        for source in self._sources(path).values():
            own = [Row(source, index, 0, missing=count_missing(source.example(index)[0])) for index in source.indices]
            arrays = (array for row in own for array in float_arrays(source.example(row.index)[0]))
            source.means.update(Cleaner().means(arrays, sum(row.missing for row in own)))
            rows += own
        if not rows:
            raise BractError(f"{path} has no examples.", "Give data in the form that the task trains on.")
        answers = self._answers(self.outputs(model, Part(rows), device)[0])
        answers.insert(0, "example", [row.source.name(row.index).removeprefix("example ") for row in rows])
        return answers

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        data = self.load(path, torch.device("cpu")) if path else None
        if not (data and (part := data.test or data.train)):
            raise BractError("Only an example tells what this model takes.", "Give a site's data with --data.")
        return portable(model, self.prepare, part)

    def portion(self, data: Examples, pick: Callable[[Labels], Labels]) -> Examples:
        """All sites are tested on the whole test part."""
        train, validation = (part.only(pick(self._strata(part))) for part in (data.train, data.validation))
        return replace(data, train=train, validation=validation)

    def pooled(self, parts: Sequence[Examples]) -> Examples:
        return replace(parts[0], train=Part.joined([part.train for part in parts]))

    @abstractmethod
    def _target(self, source: Source, index: int, target: Any) -> Any:
        """As the loss takes it; None if it is missing."""

    @abstractmethod
    def _strata(self, part: Part) -> Labels:
        """The classes that a split deals by."""

    @abstractmethod
    def _error(self, outputs: Tensor, targets: Tensor) -> float: ...

    @abstractmethod
    def _metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, float]: ...

    @abstractmethod
    def _answers(self, outputs: Tensor) -> pd.DataFrame: ...

    def _check(self, outputs: Tensor, part: Part) -> None:
        """Raise `BractError` if such outputs cannot answer those examples."""

    def _fingerprint(self, source: Source, index: int, inputs: list[Any]) -> bytes:
        return fingerprint(inputs)

    def _sources(self, path: Path) -> dict[int, Source]:
        """By part, as `part_of` numbers them."""
        if path.exists() and not (any(path.iterdir()) if path.is_dir() else path.stat().st_size):
            return {}
        try:
            given = self.examples(path)
        except ValueError as error:
            if "num_samples=0" not in str(error):  # so torch refuses to shuffle an empty data set
                raise
            return {}
        parts = given if isinstance(given, tuple) else (given,)
        if given is None or not 1 <= len(parts) <= 3:
            raise BractError(
                f"The task's `examples` returned {'nothing' if given is None else f'a tuple of {len(parts)}'}.",
                "Return a data loader or a data set, or a tuple: (training, test) or (training, validation, test).",
            )
        numbered = zip((0, 2) if len(parts) == 2 else range(3), parts, strict=False)
        return {number: Source.of(part) for number, part in numbered if part is not None}

    def _scan(self, source: Source, cleaner: Cleaner) -> list[Row]:
        """The examples that can be read, have a target and pass the rule screen."""
        rows = []
        for index in source.indices:
            try:
                inputs, given = source.example(index)
            except OSError:
                cleaner.unreadable.append(source.name(index))
                continue
            target = self._target(source, index, given)
            if cleaner.screen(target is not None and self.allows(inputs if inputs[1:] else inputs[0], given)):
                rows.append(Row(source, index, target, self._fingerprint(source, index, inputs), count_missing(inputs)))
        return rows

    def _batch_size(self, part: Part) -> int:
        return self.options.batch_size or part.rows[0].source.batch_size or 32

    def _widen(self, model: nn.Module, device: torch.device) -> torch.dtype | None:
        """The 16-bit type to compute in, if any. The weights get 32 bits, or a step would be lost in rounding."""
        tensors: Iterable[Tensor] = (*model.parameters(), *model.buffers())
        for tensor in tensors:
            if tensor.dtype in (torch.bfloat16, torch.float16):
                self._narrow, tensor.data = tensor.dtype, tensor.data.float()
        return self._narrow or (fast_dtype(device) if self.options.mixed_precision else None)
