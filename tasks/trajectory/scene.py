"""`Traffic`'s headings, neighbours and turning for one moment, in the terms of ONNX: no tree and no complex numbers."""

import math

import torch
from torch import Tensor, nn

from .options import TrajectoryOptions
from .traffic import CREEP, REACH


def carry_on(model: nn.Module, tracks: Tensor, options: TrajectoryOptions) -> Tensor:
    """Each vehicle's coming places. Its track is NaN before it came, and so is its answer if it has only just come."""
    count, candidates = tracks.shape[0], 3 * options.neighbours
    tracks = torch.cat([tracks, tracks.new_full((candidates, *tracks.shape[1:]), math.nan)])  # so there are enough
    seen, frames = (tracks == tracks)[..., 0], torch.arange(options.history)
    tracks, first = tracks.where(seen[..., None], 0), (~seen).long().sum(dim=1, keepdim=True)
    moves, usable = _at(tracks[:, 1:] - tracks[:, :-1], frames[:-1].maximum(first)), seen[:, -2]
    places, covered = tracks[:, -1], tracks - _at(tracks, first)
    last_moved = (frames * (seen & (_length(covered) > CREEP))).amax(dim=1, keepdim=True)
    headings = _unit(_at(covered, last_moved)[:, 0]) * (last_moved > 0)

    everyone = torch.arange(tracks.shape[0])[:, None]
    distances = _length(places - places[:, None])
    distances = distances.where(usable & (distances < REACH) & (everyone != everyone.T), 1e9)
    distances, found = (
        distances.topk(candidates, largest=False, sorted=True) if candidates else (distances[:, :0], everyone[:, :0])
    )
    near = distances < REACH
    around = (headings[found] * (near / (1 + distances) ** 3)[..., None]).sum(dim=1)
    facing = _unit(headings.where(last_moved > 0, around))[:, None]
    along, across = _turned(places[found] - places[:, None], facing).unbind(2)
    felt = along.maximum(-2 * along).square() + (4 * across).square() + 1e9 * ~near
    order = felt.topk(options.neighbours, largest=False)[1]
    present = torch.cat([everyone >= 0, near.gather(1, order)], dim=1)
    agents = torch.cat([everyone, found.gather(1, order)], dim=1).where(present, everyone)

    seen_moves, offsets = _turned(moves[agents], facing[:, None]), _turned(places[agents] - places[:, None], facing)
    path = model(seen_moves[:count].float(), offsets[:count].float(), present[:count]).double()
    coming = _turned(path, facing[:count] * facing.new_tensor([1, -1])) + places[:count, None]
    return coming.where(usable[:count, None, None], math.nan)


def _at(tracks: Tensor, frames: Tensor) -> Tensor:
    return tracks.gather(1, frames.clamp(max=tracks.shape[1] - 1)[..., None].expand(-1, -1, 2))


def _length(pairs: Tensor) -> Tensor:
    return pairs.square().sum(dim=-1).sqrt()


def _unit(pairs: Tensor) -> Tensor:
    """What has no direction points along x."""
    length = _length(pairs)[..., None]
    return (pairs / length).where(length > 0, pairs.new_tensor([1, 0]))


def _turned(pairs: Tensor, facing: Tensor) -> Tensor:
    """As seen by one who faces that way."""
    (x, y), (cosine, sine) = pairs.unbind(-1), facing.unbind(-1)
    return torch.stack([x * cosine + y * sine, y * cosine - x * sine], dim=-1)
