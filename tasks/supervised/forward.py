"""From a batch's inputs to the model's outputs."""

from collections import UserDict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ...proto.errors import BractError
from .source import mapped


class Forward:
    def __init__(self, model: nn.Module, dtype: torch.dtype | None, prepare: Callable[..., Any]) -> None:
        """`dtype` is the 16-bit type to compute in, if any."""
        self.dtype, self._model, self._prepare = dtype, model, prepare
        first = next(model.parameters())
        self._device, self._own = first.device, first.dtype
        self._precision = torch.autocast(first.device.type, dtype) if dtype else nullcontext()

    def __call__(self, inputs: list[Any], *, training: bool) -> Tensor:
        several = len(inputs) > 1
        batch = self._prepare(self._placed(inputs if several else inputs[0]), training=training)
        with self._precision:
            if isinstance(batch, dict | UserDict):
                outputs = self._model(**batch)
            else:
                outputs = self._model(*batch) if several else self._model(batch)
        if not isinstance(outputs, Tensor) and not isinstance(outputs := getattr(outputs, "logits", outputs), Tensor):
            raise BractError(f"The model returns a {type(outputs).__name__}.", "Have it return one tensor.")
        return outputs.to(self._own)

    def _placed(self, value: Any) -> Any:
        """On the model's device, and with floats in the model's type."""
        if isinstance(value, Tensor):
            return value.to(self._device, self._own if value.is_floating_point() else None, non_blocking=True)
        return mapped(value, lambda leaf: self._placed(leaf) if isinstance(leaf, Tensor) else leaf)
