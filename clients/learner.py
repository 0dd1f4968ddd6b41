"""A site's model and data: from a model to an update, and from a sum to the next model.

A model passes between the steps as the bytes of its safetensors file, which the ledger knows by hash.
"""

import math
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch

from ..crypto.fixed import Floats, length
from ..proto import model_file
from ..proto.charter import sha256
from ..proto.config import SiteConfig, Split, Terms
from ..proto.confusion import Confusion
from ..proto.errors import BractError, Refused
from ..proto.plugins import fault, returned_at
from ..proto.preview import Preview
from ..proto.records import LARGEST_CLAIM, Opening
from ..proto.schema import suggest
from ..proto.transcript import Transcript
from ..strategies import make_strategy
from ..strategies.rules import typical_norm
from ..tasks import faults_of, make_task
from ..tasks.base import Turn
from ..tasks.devices import find_device
from ..tasks.split import deal
from .conduct import Conduct
from .layout import Layout, State
from .memory import Groups

_SMALL_MODEL = 2**18
"""Below this many parameters more threads gain nothing, and on a busy machine they cost many times over."""


class Halted(BaseException):
    """It is no fault, so no task should catch it."""


class Learner:
    def __init__(
        self,
        name: str,
        terms: Terms,
        site: SiteConfig,
        conduct: Conduct,
        *,
        home: Path | None = None,
        split: Split | None = None,
    ) -> None:
        """`home` and `split` are a simulation's."""
        self.name, self.conduct, self._terms = name, conduct, terms
        self.left: dict[str, bytes] = {}
        """What the last training left for the next: the task's notes, and the site's own model for blending."""
        self._recall: Callable[[str], bytes | None] = self.left.get
        self._transcript: Transcript | None = None
        self.milliseconds = 0
        """How long the last training took."""
        self.halted = threading.Event()
        """Once it is set, training gives up with `Halted`."""
        self._slowdown = site.slowdown
        self._proximal = make_strategy(terms, home).proximal
        self.task = task = make_task(terms.task, site.options, site=name, home=home)
        self._guarded, self._device = partial(faults_of, type(task), terms.task), find_device(site.device)
        with self._guarded():
            self._seed(terms.seed)
            self.data = self._read(site.data, self._device)
            self.reference = site.reference and self._read(site.reference, self._device)
            if split:
                self.data = task.portion(self.data, lambda labels: deal(labels, split, terms.seed)[name])
            self.size, self.cleaning = task.size(self.data), task.cleaning(self.data)
            self._training_data = conduct.data(task, self.data)
            self.examples = conduct.examples(task.size(self._training_data))
            self._seed(terms.seed)
            self._module = task.model().to(self._device)
            scales, self.statistics = task.scales(self._module), task.statistics(self._training_data)
            self.held_units = task.held_units()
        if terms.strategy.is_flowers:  # they expect the model's own units
            scales = {key: float(scale > 0) for key, scale in scales.items()}
        self.layout = Layout(self._module, scales, task.by_unit)
        self.parameters, every = self.layout.size, [*self._module.state_dict()]
        self._packed = self.layout.keys if self.statistics is None else every
        self.has_frozen = len(self._packed) < len(every)
        if self.parameters < _SMALL_MODEL and "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(1)
        self.first_model = self._save(_apart(self._module.state_dict()))
        if terms.gate:
            self.figure(self.first_model)  # a wrong name shows before any training

    def join(self, transcript: Transcript, memory: Groups) -> None:
        """Train as one of a run's sites from now on, and no longer alone.

        What a training has `left` then comes back from the stored update, so that a restart changes nothing.
        """
        self._transcript, self._recall = transcript, lambda key: memory["update"].get(key)

    def limits(self, round: int) -> tuple[int, float]:
        """What a round allows, once it is open: so many hidden units, unless that is 0, and so long an update."""
        if not self._transcript or round > len(self._transcript.rounds):
            return 0, math.inf
        opening = self._transcript.round(round)[Opening]
        return opening.width, (self.task.longest_update or math.inf) * typical_norm(opening.bound)

    def scaled(self, totals: Floats) -> bytes:
        """The first model, scaled by the sum of the sites' statistics."""
        with self._guarded():
            self.task.scale_by(self.load(self.first_model), totals)
        return self._save(_apart(self._module.state_dict()))

    def doubt(self, totals: Floats) -> str | None:
        with self._guarded():
            return self.task.doubt(self._training_data, totals)

    def twin(self) -> Self:
        """With a module of its own, to train in another thread while this one votes."""
        twin = copy(self)
        with self._guarded():
            self._seed(self._terms.seed)
            twin._module, twin.halted = self.task.model().to(self._device), threading.Event()
        return twin

    def train(self, model: bytes, round: int, typical_size: float | None) -> Floats:
        """The site's update."""
        return self.sent(self.fit(model, round, typical_size, self._training_data), round)

    def sent(self, honest: Floats, round: int) -> Floats:
        """What the site's conduct makes of an update."""
        _, longest = self.limits(round)
        if longest < math.inf and longest < (own := length(honest)) < math.inf:
            honest = honest * (longest / own)
        if not isinstance(update := self.conduct.update(honest, round), np.ndarray):
            place = returned_at(self.conduct.update, honest, round)
            raise fault(f"Attack {type(self.conduct).__name__!r}", f"returned {update!r:.40}, not an array", place)
        return update

    def fit(self, model: bytes, round: int, typical_size: float | None, data: object) -> Floats:
        """The change that a round of training makes. The same round always draws the same batches."""
        start = shared = safetensors.torch.load(model)
        if self._terms.blend and (own := self._recall("own")):  # paper 2, eq 8
            start = self.layout.towards(shared, safetensors.torch.load(own), self._terms.blend)
        trained, self.left["notes"] = self._pass(start, self._recall("notes"), round, "", typical_size, data)
        self.left["own"] = safetensors.torch.save(_apart(trained)) if self._terms.blend else b""
        return self.layout.change(shared, trained)

    def carry_on(
        self, model: bytes, notes: bytes, round: int, lap: int, typical_size: float | None
    ) -> tuple[bytes, bytes]:
        """One of several passes that begin in the same round. Returns the model and the task's notes."""
        state = safetensors.torch.load(model)
        trained, notes = self._pass(state, notes, round, f" {lap}", typical_size, self._training_data)
        return self._save(_apart({key: trained[key].to(tensor.dtype) for key, tensor in state.items()})), notes

    def change(self, before: bytes, after: bytes) -> Floats:
        return self.layout.change(*map(safetensors.torch.load, (before, after)))

    def news(self, base: bytes, own: bytes, now: bytes) -> Floats:
        return self.layout.news(*map(safetensors.torch.load, (base, own, now)))

    def apply(self, model: bytes, update: Floats, opening: Opening | None = None) -> bytes:
        """`opening` is that of the round whose sum `update` is."""
        return self._save(self.layout.add(safetensors.torch.load(model), update, opening))

    def momentum(self, sites: int) -> float:
        with self._guarded():
            return self.task.momentum_for(sites, self._terms.rounds)

    def towards(self, model: bytes, other: bytes, share: float) -> bytes:
        """`model`, moved that share of the way to `other`; or away, if it is negative."""
        state, aim = map(safetensors.torch.load, (model, other))
        return self._save(self.layout.towards(state, aim, share))

    def heading(self, model: bytes) -> Floats:
        """The direction from the first model to this one, as an update of length 1."""
        heading = self.change(model, self.first_model)
        heading /= -length(heading) or 1
        return heading

    def error(self, model: bytes, update: Floats | None = None) -> float | None:
        """None if the site has no data to judge by."""
        return self.judge(self.load(model, update), self.data)

    def judge(self, module: torch.nn.Module, data: object) -> float | None:
        with self._guarded(), self._slowed():
            error = self.task.error(module, data)
            return None if error is None else float(error)

    def metrics(self, model: bytes) -> dict[str, float]:
        with self._guarded():
            return {name: float(value) for name, value in self.task.metrics(self.load(model), self.data).items()}

    def figure(self, model: bytes) -> float | None:
        """The gate's metric on the validation data, if there is a gate and the site has such data."""
        if not (gate := self._terms.gate):
            return None
        with self._guarded(), self._slowed():
            figures = self.task.metrics(self.load(model), self.task.validating(self.data))
        if figures and gate.metric not in figures:
            raise BractError(f"The task has no metric {gate.metric!r} for the gate.", suggest(gate.metric, figures))
        return float(figures[gate.metric]) if figures and abs(figures[gate.metric]) <= LARGEST_CLAIM else None

    def confusion(self, model: bytes) -> Confusion | None:
        with self._guarded():
            return self.task.confusion(self.load(model), self.data)

    def widened(self, model: bytes) -> tuple[bytes, dict[str, float]] | None:
        """The site's own model, with its local hidden units, and that one's metrics; if it has such units."""
        self._seed(self._terms.seed)
        with self._guarded():
            if not (found := self.task.widened(self.load(model), self.data)):
                return None
            module, options = found
            about = model_file.metadata(self._terms.task.model_copy(update=options))
            return safetensors.torch.save(_apart(module.state_dict()), about), self.task.metrics(module, self.data)

    def preview(self, model: bytes) -> Preview | None:
        with self._guarded():
            return self.task.preview(self.load(model), self.data)

    def load(self, model: bytes, update: Floats | None = None) -> torch.nn.Module:
        """The site's module, set to a model plus any update."""
        state = safetensors.torch.load(model)
        self._module.load_state_dict(state if update is None else self.layout.add(state, update))
        return self._module.eval()

    def pack(self, model: bytes) -> bytes:
        """A model less its frozen tensors, which every site has unless a census has set them."""
        state = safetensors.torch.load(model)
        return safetensors.torch.save({key: state[key] for key in self._packed})

    def unpack(self, packed: bytes) -> bytes:
        try:
            return self._save(safetensors.torch.load(self.first_model) | safetensors.torch.load(packed))
        except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError):
            raise Refused("the snapshot is not a model") from None

    def _pass(
        self, start: State, kept: bytes | None, round: int, lap: str, typical_size: float | None, data: object
    ) -> tuple[State, bytes]:
        began, rounds = time.monotonic(), self._terms.rounds
        self._module.load_state_dict(start)
        self._seed(int(sha256(f"{self._terms.seed} {self.name} {round}{lap}".encode())[:15], 16))
        notes = safetensors.torch.load(kept) if kept else {}
        members = len(self._transcript.charter.members) if self._transcript else 1
        allowed = 0 if lap else self.limits(round)[0]  # no one knows yet which round will take a lap's update
        width = min(filter(None, (self.held_units, allowed)), default=0)
        with ExitStack() as hooks, self._guarded(), self._slowed():
            trained: list[Any] = [tensor for tensor in self._module.parameters() if tensor.requires_grad]
            for tensor in trained if self._proximal else ():
                hooks.callback(tensor.register_hook(_pull(tensor, self._proximal)).remove)
            for tensor in trained[-1:] if lap else ():
                hooks.callback(tensor.register_hook(self._heed_halt).remove)
            span = (round - 1) / rounds, round / rounds
            turn = Turn(*span, typical_size, notes, members, width, self._proximal)
            self.task.train(self._module.train(), data, turn)
        self.milliseconds = int(1000 * (time.monotonic() - began))
        return self._module.state_dict(), safetensors.torch.save(_apart(notes)) if notes else b""

    def _heed_halt(self, _: object) -> None:
        if self.halted.is_set():
            raise Halted

    @contextmanager
    def _slowed(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        if self.halted.wait((self._slowdown - 1) * (time.monotonic() - began)):
            raise Halted

    def _read(self, path: Path, place: torch.device) -> Any:
        return self.task.load(path, place)

    def _seed(self, seed: int) -> None:
        """A user's data set may draw from any of these."""
        # Seeding every kind of device takes a millisecond, as long as a small model's training.
        (torch.default_generator.manual_seed if self._device.type == "cpu" else torch.manual_seed)(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)

    def _save(self, state: State) -> bytes:
        return safetensors.torch.save(state, model_file.metadata(self._terms.task))


def _apart(state: State) -> State:
    """As safetensors needs them: in order, and sharing no memory."""
    return {key: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format) for key, tensor in state.items()}


def _pull(tensor: torch.Tensor, strength: float) -> Callable[[torch.Tensor], torch.Tensor]:
    """Adds the gradient of FedProx's term, strength / 2 * |tensor - start|², whatever the task's loss."""
    start = tensor.detach().clone()
    return lambda gradient: gradient + strength * (tensor.detach() - start)
