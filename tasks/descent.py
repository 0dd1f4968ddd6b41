"""An optimiser over a site's rounds: its rates, and the state that it keeps from one to the next."""

import math
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from .base import Turn

SMALL_DECAY = 10
"""How many times harder a site with small data decays its weights."""
_WARM_UP = 0.04
"""The share of a run over which the learning rate rises."""


def adamw(model: nn.Module, rate: float, decay: float, *, small: bool) -> torch.optim.AdamW:
    return torch.optim.AdamW(model.parameters(), rate, weight_decay=decay * (SMALL_DECAY if small else 1), fused=True)


def descent(optimizer: torch.optim.Optimizer, turn: Turn, steps: int) -> Iterator[int]:
    """Count a turn's steps, with the rates falling along a cosine over the run.

    The state carries on in the turn's notes. Begun afresh, Adam's first steps would be mostly noise.
    """
    _restore(optimizer, turn.notes)
    rates = [group["lr"] for group in optimizer.param_groups]
    for step in range(steps):
        progress = turn.start + (turn.end - turn.start) * (step + 0.5) / steps
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] = rate * min(1, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2
            for parameter in group["params"]:  # zero_grad costs a small model a twentieth of its step
                parameter.grad = None
        yield step
    turn.notes.update(_noted(optimizer))


def _noted(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Nothing, unless all of the state is tensors."""
    state = {
        f"{name} {key}": value
        for name, parameter in _parameters(optimizer)
        for key, value in optimizer.state.get(parameter, {}).items()
    }
    return state if all(isinstance(value, Tensor) for value in state.values()) else {}


def _restore(optimizer: torch.optim.Optimizer, notes: Mapping[str, Tensor]) -> None:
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
