"""Paper 3's reputation (eqs 1 to 5) and fusion (eq 7), as a site works them out on its own data."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from ..crypto.fixed import Floats, length
from ..strategies.rules import SMALL_ERROR
from .learner import Learner

_ITEMS, _WIDTH = 128, 1024
"""The most outputs, and values of each, that are compared."""


@dataclass(frozen=True)
class View:
    """A model, as far as the three distances need it."""

    error: float | None
    outputs: Tensor | None
    """On the reference set, or else on the validation data. None if the task never calls the model as a whole."""
    progress: Floats
    """From the first model, so that a pretrained part does not make all models look alike."""

    @classmethod
    def of(cls, learner: Learner, model: bytes) -> "View":
        module, seen = learner.load(model), list[Tensor]()

        def note(_: object, inputs: object, outputs: object) -> None:
            if isinstance(outputs := getattr(outputs, "logits", outputs), Tensor) and outputs.ndim and len(outputs):
                seen.append(outputs.detach().reshape(len(outputs), -1)[:, :_WIDTH].double().cpu())

        with ExitStack() as hooks:
            with suppress(RuntimeError):  # TorchScript takes no hooks
                hooks.callback(module.register_forward_hook(note).remove)
            error = learner.judge(module, learner.data)
            if learner.reference is not None:
                seen.clear()
                learner.judge(module, learner.reference)
        outputs = torch.cat([each for each in seen if each.shape[1] == seen[0].shape[1]]) if seen else None
        some = None if outputs is None else outputs[:: -(-len(outputs) // _ITEMS)]
        return cls(error, some, learner.change(learner.first_model, model))


def distances(one: View, other: View) -> tuple[float, float, float]:
    """In error on the site's data, in outputs, and in parameters. Each is from 0 to 1, and 1 if a model is broken."""
    errors = [] if one.error is None or other.error is None else [one.error, other.error]
    found = (
        abs(errors[0] - errors[1]) / max(sum(errors), 2 * SMALL_ERROR) if errors else 0,
        0 if one.outputs is None or other.outputs is None else discrepancy(one.outputs, other.outputs),
        length(one.progress - other.progress) / (length(one.progress) + length(other.progress) or 1),
    )
    in_error, in_outputs, in_parameters = (min(each, 1) if math.isfinite(each) else 1 for each in found)
    return in_error, in_outputs, in_parameters


def discrepancy(one: Tensor, other: Tensor) -> float:
    """The maximum mean discrepancy under a Gaussian kernel as wide as the points' mean distance, over its most, √2."""
    points = torch.cat([one, other])
    squares = torch.cdist(points, points).square()
    signs = torch.cat([one.new_full([len(one)], 1 / len(one)), other.new_full([len(other)], -1 / len(other))])
    return float((signs @ (-squares / squares.mean().clamp(min=1e-300)).exp() @ signs / 2).clamp(min=0).sqrt())


def reputation(one: View, other: View, psi: Sequence[float]) -> float:
    """Eqs 1 and 3: one less the distances' weighted sum."""
    return max(0, 1 - sum(share * distance for share, distance in zip(psi, distances(one, other), strict=True)))


def movement(start: View, own: View, fused: View, psi: Sequence[float]) -> float:
    """Eq 11: how far training has moved a site's reputation with its former self (eq 2), and with the others (eq 4)."""
    return 1 - reputation(own, start, psi) + abs(reputation(own, fused, psi) - reputation(start, fused, psi))


def fuse(learner: Learner, models: Sequence[tuple[bytes, float]]) -> bytes:
    """Eq 7: the models' mean under their reputations. All but the parameters comes from the first."""
    fused, total = models[0]
    for model, weight in models[1:]:
        total += weight
        fused = learner.towards(fused, model, weight / total) if weight else fused
    return fused
