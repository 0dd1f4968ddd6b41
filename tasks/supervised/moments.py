"""An optimiser's state between a site's rounds. Begun afresh, Adam's first steps would be mostly noise."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor


def noted(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Nothing, unless all of the state is tensors."""
    state = {
        f"{name} {key}": value
        for name, parameter in _parameters(optimizer)
        for key, value in optimizer.state.get(parameter, {}).items()
    }
    return state if all(isinstance(value, Tensor) for value in state.values()) else {}


def restore(optimizer: torch.optim.Optimizer, notes: Mapping[str, Tensor]) -> None:
    parameters, saved = dict(_parameters(optimizer)), optimizer.state_dict()
    places = {name: place for place, name in enumerate(parameters)}
    for label, value in notes.items():
        name, _, key = label.partition(" ")
        if name in parameters:
            # A fused step takes the state to lie in memory as its parameter does.
            laid = torch.empty_like(parameters[name]).copy_(value) if value.shape == parameters[name].shape else value
            saved["state"].setdefault(places[name], {})[key] = laid
    optimizer.load_state_dict(saved)


def _parameters(optimizer: torch.optim.Optimizer) -> Iterator[tuple[str, Tensor]]:
    for place, parameter in enumerate(each for group in optimizer.param_groups for each in group["params"]):
        yield f"{type(optimizer).__name__}.{place}.{parameter.numel()}", parameter
