"""Where each of a model's tensors stands in an update, and in what unit."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from ..crypto.fixed import NORM, Floats, length, stream
from ..proto.errors import BractError
from ..proto.records import MOST_GAIN, Opening

State = dict[str, Tensor]
_Role = Literal["value", "mean", "variance", "counter"]
_ROLES: dict[str, _Role] = {"running_mean": "mean", "running_var": "variance", "num_batches_tracked": "counter"}
_COUNTER_SCALE = 2.0**-40
"""A batch counter says nothing about an update's length or direction."""
_MOST_SHARED = 0.5
"""The share of the others' progress that a stale update leaves out at most. They have seldom gone far enough."""


@dataclass(frozen=True)
class _Part:
    key: str
    span: slice
    scale: float
    role: _Role
    trained: bool
    ties: list[str] = field(default_factory=list)
    """The other keys of the same tensor."""

    def weight(self, state: Mapping[str, Tensor]) -> Floats | float:
        """What a change from `state` is multiplied by.

        BatchNorm's statistics count against their channel's spread, or a wide channel would round the rest away.
        """
        if self.role not in ("mean", "variance"):
            return self.scale
        variance = _flat(state[self.key.replace("running_mean", "running_var")]).clip(1)
        spread: Floats = variance if self.role == "variance" else np.sqrt(variance)
        return self.scale / spread


class Layout:
    """An update has the trainable parameters, the float buffers and BatchNorm's counters; a tied tensor once."""

    def __init__(self, module: nn.Module, scales: Mapping[str, float], by_unit: Collection[str] = ()) -> None:
        """The tensors `by_unit` have a row for each hidden unit."""
        parts: dict[object, _Part] = {}
        self.size = 0
        state = module.state_dict(keep_vars=True)
        for key, tensor in state.items():
            if not isinstance(tensor, Tensor) or nn.parameter.is_lazy(tensor) or tensor.is_complex():
                raise BractError(
                    f"The model's {key!r} is not a real tensor of a known shape.",
                    "Give lazy layers their sizes, and hold complex numbers as pairs of real ones.",
                )
            layer, _, name = key.rpartition(".")
            role = _ROLES.get(name, "value") if f"{layer}.running_var".lstrip(".") in state else "value"
            if not (scale := scales.get(key, 1.0)) or not _can_change(tensor, role):
                continue
            if (identity := (tensor.data_ptr(), tensor.shape, tensor.stride())) in parts:
                parts[identity].ties.append(key)
                continue
            span = slice(self.size, self.size + tensor.numel())
            scale = _COUNTER_SCALE if role == "counter" else scale
            parts[identity], self.size = _Part(key, span, scale, role, tensor.requires_grad), span.stop
        self._parts = list(parts.values())
        self._rows = [(part.span, state[part.key][0].numel()) for part in self._parts if part.key in by_unit]
        if not self.size:
            raise BractError("The model has nothing to train.", "Leave at least one layer unfrozen.")

    @property
    def keys(self) -> list[str]:
        return [key for part in self._parts for key in (part.key, *part.ties)]

    def change(self, before: Mapping[str, Tensor], after: Mapping[str, Tensor]) -> Floats:
        update = np.empty(self.size)
        for part in self._parts:
            stretch = np.subtract(_flat(after[part.key]), _flat(before[part.key]), out=update[part.span])
            stretch *= part.weight(before)
        return update

    def add(self, state: State, update: Floats, opening: Opening | None = None) -> State:
        """`state` after `update`, which is magnified if a round's `opening` is given. All sites get the same bits."""
        new, step = dict(state), opening.bound / NORM if opening else 0
        for part, factor in self._factors(opening):
            weight, old = part.weight(state) * factor, _flat(state[part.key])
            exact = old + update[part.span] / weight
            if part.role == "variance":  # below a step it is unknown, and too small a guess would blow the layer up
                exact = np.maximum(exact, np.minimum(old, step / weight))
            elif part.role == "counter":
                exact = np.maximum(old, np.rint(exact))
            seed = f"bract rounding {opening and opening.round} {part.key}".encode()
            tensor = _rounded(torch.from_numpy(exact), state[part.key].dtype, seed).view(state[part.key].shape)
            new |= {part.key: tensor} | {key: tensor.clone() for key in part.ties}
        return new

    def towards(self, state: State, other: State, share: float) -> State:
        """`state` with its parameters moved that share of the way to `other`'s; or away, if it is negative."""
        update = self.change(state, other)
        for part in self._parts:
            update[part.span] *= share * part.trained
        return self.add(state, update)

    def news(self, base: State, own: State, now: State) -> Floats:
        """What training from `base` to `own` adds to a model that has since come to `now`.

        As far as the others have gone the same way meanwhile, it is no news, and would overshoot. Statistics count
        from `now`.
        """
        update, progress, anew = self.change(base, own), self.change(base, now), self.change(now, own)
        for part in self._parts:
            if part.role == "counter":
                continue
            if not part.trained:
                update[part.span] = anew[part.span]
            elif square := length(made := progress[part.span]) ** 2:
                update[part.span] -= np.clip(np.einsum("i,i", update[part.span], made) / square, 0, _MOST_SHARED) * made
        return update

    def narrowed(self, update: Floats, width: int) -> Floats:
        """`update` without the hidden units past `width`, unless that is 0."""
        if width:
            update = update.copy()
            for span, row in self._rows:
                update[span][width * row :] = 0
        return update

    def gains(self, update: Floats) -> list[int]:
        """The powers of 4 that would bring each tensor's typical change to a sixteenth of the update's, or more."""
        overall = length(update) / math.sqrt(self.size)

        def gain(part: _Part) -> int:
            own = length(stretch := update[part.span]) / math.sqrt(len(stretch))
            if part.role == "counter" or not 0 < 16 * own < overall < math.inf:
                return 0
            return int(min(MOST_GAIN, math.log(overall / (4 * own), 4)))

        return [int(each) for each in np.trim_zeros(np.array([*map(gain, self._parts)]), "b")]

    def magnify(self, update: Floats, opening: Opening) -> None:
        """Apply the round's gains. A tensor that has outgrown its gain is clipped by itself, and spares the rest."""
        counters = sum(part.role == "counter" for part in self._parts)
        for part, factor in self._factors(opening):
            if factor != 1:
                limit = opening.bound / (16 * math.sqrt(counters) if part.role == "counter" else 2)
                update[part.span] *= min(factor, limit / (length(update[part.span]) or math.inf) or factor)

    def carry(self, residue: Floats, opening: Opening) -> None:
        """Undo the gains on what rounding left over. Statistics carry none, since each round measures them anew."""
        for part, factor in self._factors(opening):
            if part.role != "value" or factor != 1:
                residue[part.span] *= (part.role == "value") / factor

    def _factors(self, opening: Opening | None) -> Iterator[tuple[_Part, float]]:
        gains = dict(enumerate(opening.gains if opening else ()))
        for index, part in enumerate(self._parts):
            if opening and part.role == "counter":  # a batch is a step
                yield part, opening.bound / NORM / _COUNTER_SCALE
            else:
                yield part, 4.0 ** gains.get(index, 0)


def _can_change(tensor: Tensor, role: _Role) -> bool:
    if isinstance(tensor, nn.Parameter):
        return tensor.requires_grad and tensor.numel() > 0
    # A buffer with infinities is a mask, and one of whole numbers an index.
    return role == "counter" or (tensor.is_floating_point() and tensor.numel() > 0 and bool(tensor.isfinite().all()))


def _rounded(exact: Tensor, dtype: torch.dtype, seed: bytes) -> Tensor:
    """To 16 bits it rounds at random, by the distance. Else a change of under half a last bit would never count."""
    if dtype not in (torch.bfloat16, torch.float16):
        return exact.to(dtype)
    exact = exact.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    near = exact.to(dtype)
    far = near.nextafter(torch.where(exact > near, math.inf, -math.inf).to(dtype))
    draws = torch.from_numpy(stream(seed, 2 * len(exact)).view("<u2") / 2**16)
    return torch.where(draws * (far.double() - near).abs() < (exact - near).abs(), far, near)


def _flat(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().flatten().double().numpy()
