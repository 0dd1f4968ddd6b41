"""A user's own model as a function of named tensors, with the task's `prepare` and a site's imputation inside."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..portable import Portable
from .examples import Part
from .forward import Forward
from .source import leaves, mapped

_logger = logging.getLogger(__name__)


def portable(model: nn.Module, prepare: Callable[..., Any], part: Part) -> Portable:
    """The inputs are a batch's: `input`, or `input_1` and on, or a dict's keys."""
    *batch, _ = next(part.batches([torch.tensor([0, len(part) - 1])], torch.device("cpu")))
    if not all(isinstance(leaf, Tensor) for leaf in leaves(batch)):
        _logger.warning("The task's examples are not tensors, so the file takes what its `prepare` makes of them.")
        prepared = prepare(batch if batch[1:] else batch[0], training=False)
        batch, prepare = list(prepared) if batch[1:] else [prepared], lambda inputs, training: inputs
    examples, means = leaves(batch), part.rows[0].source.means
    names = [f"input_{number}" for number in range(1, len(examples) + 1)] if examples[1:] else ["input"]
    if isinstance(batch[0], Mapping) and len(batch[0]) == len(examples):
        names = [*batch[0]]
    forward = Forward(model.float() if next(model.parameters()).itemsize == 2 else model, None, prepare)

    def filled(given: Tensor) -> Tensor:
        mean = means.get(tuple(given.shape[1:])) if means and given.is_floating_point() else None
        return given if mean is None else given.where(given.isfinite(), given.new_tensor(mean))

    def function(**given: Tensor) -> Tensor:
        tensors = iter(given.values())
        return forward(mapped(batch, lambda _: filled(next(tensors))), training=False)

    # A text's length, say, may differ from batch to batch.
    free = {name: range(1, each.ndim) for name, each in zip(names, examples, strict=True)}
    return Portable(model, function, dict(zip(names, examples, strict=True)), free=free)
