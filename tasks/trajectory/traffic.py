"""Tracks as tensors, and the batches that are cut from them. A place or a move is a complex number."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from ..split import Labels
from .options import TrajectoryOptions

_Ways = NDArray[np.complex128]
REACH = 60
"""In metres: how far a neighbour can be."""
CREEP = 0.3
"""In metres: a shorter move over the history does not tell which way a vehicle faces."""


@dataclass(frozen=True)
class Batch:
    """Each example is turned so that its vehicle faces along x. That comes first, and its neighbours follow."""

    moves: Tensor
    """By example, agent and frame: the move since the frame before. The last is the present's."""
    offsets: Tensor
    """By example and agent: its place beside the vehicle."""
    present: Tensor
    future: Tensor
    """By example and frame: the vehicle's place beside its present one."""
    known: Tensor
    """Whether it was seen there."""


@dataclass(frozen=True)
class Traffic:
    """Each tensor has a row for every frame of every track. What points to another row says how far off that is."""

    places: Tensor
    seen: Tensor
    age: Tensor
    """How many frames of its track come before it."""
    left: Tensor
    headings: Tensor
    agents: Tensor
    """Itself, then the nearest others in its frame; itself again where there are no more."""

    @classmethod
    def of(cls, tracks: pd.DataFrame, options: TrajectoryOptions, device: torch.device) -> Self:
        places, rows = tracks["x"].to_numpy() + 1j * tracks["y"].to_numpy(), np.arange(len(tracks))
        by_track, seen = tracks.groupby("track"), tracks["seen"].to_numpy()
        age, left = by_track.cumcount().to_numpy(), by_track.cumcount(ascending=False).to_numpy()
        covered = places - places[rows - np.minimum(age, options.history - 1)]
        last_moved = np.maximum.accumulate(np.where((abs(covered) > CREEP) | (age == 0), rows, 0))
        headings = np.sign(covered[last_moved])
        # A place on a bridge rests on a later one, so an agent is a neighbour only in a frame where it was seen.
        agents, headings = _nearest(tracks, np.flatnonzero(seen & (age > 0)), headings, options.neighbours)
        return cls(*(torch.tensor(each, device=device) for each in (places, seen, age, left, headings, agents)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(torch.cat([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def batch(self, rows: Tensor, options: TrajectoryOptions) -> Batch:
        """An agent that has only just come is taken to have moved before as it did at first."""
        agents, turn = rows[:, None] + self.agents[rows], self.headings[rows, None].conj()
        back = torch.arange(options.history - 2, -1, -1, device=rows.device)
        past = agents[..., None] - back.minimum(self.age[agents, None] - 1)
        ahead = torch.arange(1, options.horizon + 1, device=rows.device)
        coming = rows[:, None] + ahead.minimum(self.left[rows, None])
        present = agents != rows[:, None]
        present[:, 0] = True
        return Batch(
            moves=((self.places[past] - self.places[past - 1]) * turn[..., None]).to(torch.cfloat),
            offsets=((self.places[agents] - self.places[rows, None]) * turn).to(torch.cfloat),
            present=present,
            future=((self.places[coming] - self.places[rows, None]) * turn).to(torch.cfloat),
            known=self.seen[coming] & (ahead <= self.left[rows, None]),
        )


def _nearest(tracks: pd.DataFrame, rows: Labels, headings: _Ways, count: int) -> tuple[Labels, _Ways]:
    """Of the agents around, the nearest. One beside or behind counts as farther off, since traffic follows its lane.

    With them come the headings. One that has never moved, and has 0, is taken to face as those near it do.
    """
    agents, visible = np.zeros((len(tracks), 1 + count), np.int64), tracks.iloc[rows]
    if not (count and len(rows)):
        return agents, np.exp(1j * np.angle(headings))
    # One tree holds all frames, each out of the others' reach.
    moments = visible.groupby(["scene", "frame"]).ngroup().to_numpy()
    points = np.column_stack([visible["x"], visible["y"], 2.0 * REACH * moments])
    tree, places = KDTree(points), points[:, 0] + 1j * points[:, 1]
    faced = headings.copy()
    for block in np.array_split(np.arange(len(rows)), 1 + len(rows) // 2**14):
        distances, found = tree.query(points[block], [*range(2, 3 * count + 2)], distance_upper_bound=REACH)
        found = np.where(np.isfinite(distances), found, block[:, None])
        own, around = headings[rows[block]], (headings[rows[found]] / (1 + distances) ** 3).sum(axis=1)
        faced[rows[block]] = np.exp(1j * np.angle(np.where(own, own, around)))
        offsets = (places[found] - places[block, None]) * faced[rows[block], None].conj()
        felt = np.hypot(np.maximum(offsets.real, -2 * offsets.real), 4 * offsets.imag) + 1e9 * np.isinf(distances)
        agents[rows[block], 1:] = rows[np.take_along_axis(found, felt.argsort()[:, :count], 1)] - rows[block, None]
    return agents, faced
