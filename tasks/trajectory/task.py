"""Training and judging a predictor of paths."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ...proto.cleaning import Cleaning
from ...proto.errors import BractError, listed
from ..base import Task, Turn
from ..cleaner import Cleaner
from ..descent import adamw, descent
from ..portable import Portable
from ..split import Labels, part_of
from ..training import TableOptions
from .network import Navigator
from .options import TrajectoryOptions
from .scene import carry_on
from .tracks import read_tracks
from .traffic import Batch, Traffic

_VOTING_EXAMPLES, _BATCH = 1024, 2048
_FEW_EXAMPLES = 1000
_LEAST_ERROR = 0.05
"""In metres: where constant velocity is nearer than this, an error counts against this."""


@dataclass(frozen=True)
class Scenes:
    """The parts are rows of `traffic` to predict from. A track's rows are all in one part."""

    traffic: Traffic
    train: Tensor
    validation: Tensor
    test: Tensor
    scenes: Labels
    """Each row's scene, as a number."""
    cleaner: Cleaner
    sites: int = 1
    """How many sites' data it pools."""
    poison: Callable[[Batch], Tensor] | None = None
    """The futures that a simulated attack trains on."""


class Trajectory(Task[Scenes]):
    options_type = TrajectoryOptions
    options: TrajectoryOptions
    site_options = (*TableOptions.model_fields, "stride", "max_gap", "test_scenes")
    headline = "ade"

    def model(self) -> nn.Module:
        return Navigator(self.options)

    def load(self, path: Path, device: torch.device) -> Scenes:
        """It trains on any stretch of a track, and is judged on those that have the whole history and horizon."""
        options, cleaner = self.options, Cleaner()
        tracks = read_tracks(path, options, cleaner)
        traffic, parts = Traffic.of(tracks, options, device), torch.tensor(self._parts(path, tracks), device=device)
        usable = traffic.seen & (traffic.age > 0) & (traffic.left > 0)
        whole = usable & (traffic.age >= options.history - 1) & (traffic.left >= options.horizon)
        whole &= traffic.seen.roll(-options.horizon)
        if not whole.any():
            raise BractError(
                f"No track in {path} lasts the {options.history + options.horizon} frames of history and horizon. "
                f"The longest has {int(traffic.age.max()) + 1}.",
                "Give longer tracks, or lower task.history or task.horizon.",
            )
        train, validation, test = (((whole if part else usable) & (parts == part)).nonzero()[:, 0] for part in range(3))
        return Scenes(traffic, train, validation, test, pd.factorize(tracks["scene"])[0], cleaner)

    def size(self, data: Scenes) -> int:
        return len(data.train)

    def cleaning(self, data: Scenes) -> Cleaning:
        return data.cleaner.report(small=0 < len(data.train) < _FEW_EXAMPLES)

    def train(self, model: nn.Module, data: Scenes, turn: Turn) -> None:
        options, steps = self.options, self.options.steps * data.sites
        optimizer = adamw(model, options.learning_rate, options.weight_decay, small=self.cleaning(data).small)
        picks = data.train[torch.randint(len(data.train), (steps, options.batch_size)).to(data.train.device)]
        for step in descent(optimizer, turn, steps):
            batch = data.traffic.batch(picks[step], options)
            future = data.poison(batch) if data.poison else batch.future
            ((_path(model, batch) - future).abs() * batch.known).mean().backward()  # type: ignore[no-untyped-call]
            optimizer.step()

    def error(self, model: nn.Module, data: Scenes) -> float | None:
        """The ADE, over that of constant velocity."""
        if not len(rows := data.validation if len(data.validation) else data.train):
            return None
        figures = self._figures(model, data, rows[:: -(-len(rows) // _VOTING_EXAMPLES)])
        return figures["ade"] / max(figures["constant_velocity_ade"], _LEAST_ERROR)

    def metrics(self, model: nn.Module, data: Scenes) -> dict[str, float]:
        return self._figures(model, data, data.test) if len(data.test) else {}

    @torch.no_grad()
    def predict(self, model: nn.Module, path: Path, device: torch.device) -> pd.DataFrame:
        """The coming places of each vehicle that is in its scene's last frame, and in one just before."""
        options = self.options
        tracks = read_tracks(path, options, Cleaner())
        traffic, last_frame = Traffic.of(tracks, options, device), tracks.groupby("scene")["frame"].transform("max")
        rows = np.flatnonzero((tracks["frame"] == last_frame) & tracks["track"].duplicated())
        if not len(rows):
            raise BractError(f"No vehicle in {path} is in the last two frames of its scene.", "Give more frames.")
        paths = [
            _path(model, traffic.batch(each, options)) * traffic.headings[each, None] + traffic.places[each, None]
            for each in torch.split(torch.tensor(rows, device=device), _BATCH)
        ]
        places, coming = torch.cat(paths).flatten().cpu().numpy(), tracks.iloc[rows.repeat(options.horizon)]
        frames = coming["frame"].astype(int) + options.stride * np.tile(np.arange(1, options.horizon + 1), len(rows))
        answer = coming[["scene", "frame", "vehicle"]].assign(frame=frames, x=places.real, y=places.imag)
        return answer.round(3).reset_index(drop=True)

    def portable(self, model: nn.Module, path: Path | None) -> Portable:
        example = {"tracks": torch.zeros(3, self.options.history, 2).double()}
        about = {"stride": self.options.stride}
        return Portable(model, lambda tracks: carry_on(model, tracks, self.options), example, "places", about=about)

    def portion(self, data: Scenes, pick: Callable[[Labels], Labels]) -> Scenes:
        """An example's class is its scene. All sites share the validation and the test part."""
        own = torch.from_numpy(pick(data.scenes[data.train.cpu().numpy()]))
        return replace(data, train=data.train[own.to(data.train.device)])

    def pooled(self, parts: Sequence[Scenes]) -> Scenes:
        starts = accumulate((len(part.traffic.seen) for part in parts), initial=0)
        train = torch.cat([part.train + start for part, start in zip(parts, starts, strict=False)])
        return replace(parts[0], traffic=Traffic.joined([p.traffic for p in parts]), train=train, sites=len(parts))

    def tampered(self, data: Scenes, factor: float) -> Scenes:
        return replace(data, poison=lambda batch: batch.future * factor)

    def flipped(self, data: Scenes) -> Scenes:
        """A vehicle that brakes is said to speed up."""
        return replace(data, poison=lambda batch: 2 * _straight_on(batch) - batch.future)

    def _parts(self, path: Path, tracks: pd.DataFrame) -> Labels:
        options, by_vehicle = self.options, tracks.groupby(["scene", "vehicle"])
        names = [hashlib.sha256(repr(name).encode()).digest() for name in by_vehicle.size().index]
        parts = part_of(names, options.validation, options.test * (not options.test_scenes))[by_vehicle.ngroup()]
        if not options.test_scenes:
            return parts
        scenes = tracks["scene"].unique()
        if not (tested := [name for name in scenes if fnmatchcase(name.casefold(), options.test_scenes.casefold())]):
            raise BractError(
                f"No scene in {path} matches {options.test_scenes!r}. It has {listed(f'{s!r:.40}' for s in scenes)}.",
                'Correct task.test_scenes, where * stands for anything, or set it to "" for this site.',
            )
        return np.where(tracks["scene"].isin(tested), 2, parts)

    @torch.no_grad()
    def _figures(self, model: nn.Module, data: Scenes, rows: Tensor) -> dict[str, float]:
        """ADE is the mean distance over the frames where the vehicle was seen, and FDE that in the last frame."""
        totals, counts = torch.zeros(2, self.options.horizon).double(), torch.zeros(self.options.horizon).double()
        for each in torch.split(rows, _BATCH):
            batch = data.traffic.batch(each, self.options)
            distances = (torch.stack([_path(model, batch), _straight_on(batch)]) - batch.future).abs()
            totals += (distances * batch.known).sum(dim=1).cpu()
            counts += batch.known.sum(dim=0).cpu()
        mean, final = (totals.sum(dim=1) / counts.sum()).tolist(), (totals[:, -1] / counts[-1]).tolist()
        return {"ade": mean[0], "fde": final[0], "constant_velocity_ade": mean[1], "constant_velocity_fde": final[1]}


def _path(model: nn.Module, batch: Batch) -> Tensor:
    return torch.view_as_complex(model(*map(torch.view_as_real, (batch.moves, batch.offsets)), batch.present))


def _straight_on(batch: Batch) -> Tensor:
    """Constant velocity, from the last step."""
    return batch.moves[:, 0, -1:] * torch.arange(1, batch.future.shape[1] + 1, device=batch.future.device)
