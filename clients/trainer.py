"""A site's training in an asynchronous run: a pass at a time, beside the thread that answers the server."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Protocol

from ..crypto.fixed import length
from ..proto.records import LARGEST_CLAIM, Offer
from ..strategies import Asynchronous
from .learner import Learner
from .reputation import View, fuse, movement, reputation


@dataclass(frozen=True)
class Stint:
    """The training from one model to an offer."""

    offer: Offer
    """What the site would say now."""
    shared: bytes
    """The model that its update counts from."""
    own: bytes
    notes: bytes
    start: View | None = None
    """What it trained from. A restarted site has no need of that."""

    def stored(self) -> dict[str, bytes]:
        return {
            "offer": self.offer.model_dump_json().encode(),
            "shared": self.shared,
            "own": self.own,
            "notes": self.notes,
        }

    @classmethod
    def read(cls, stored: Mapping[str, bytes]) -> "Stint":
        return cls(Offer.model_validate_json(stored["offer"]), stored["shared"], stored["own"], stored["notes"])


def begun(base: int, shared: bytes, notes: bytes) -> Stint:
    return Stint(Offer(base=base, passes=0, milliseconds=0, moved=0, norm=None), shared, shared, notes)


def fused_with(learner: Learner, strategy: Asynchronous, last: Stint, others: Sequence[tuple[bytes, int]]) -> bytes:
    """The site's own model, fused with others that each stand for that many sites."""
    if last.offer.norm is None:  # its training went wrong
        return others[0][0]
    own = View.of(learner, last.own)
    models = [*others, (last.own, 1)]
    views = [*(View.of(learner, model) for model, _ in others), View.of(learner, last.shared)]
    weights = [count * reputation(own, view, strategy.psi) for (_, count), view in zip(models, views, strict=True)]
    return fuse(learner, [(model, weight) for (model, _), weight in zip(models, weights, strict=True)])


def one_pass(learner: Learner, strategy: Asynchronous, stint: Stint, fused: bytes, typical_size: float | None) -> Stint:
    """`fused` is the last model that the site has from the others."""
    began, offer = time.monotonic(), stint.offer
    start = stint.start or View.of(learner, stint.own)
    own, notes = learner.carry_on(stint.own, stint.notes, offer.base + 1, offer.passes, typical_size)
    others = start if fused == stint.own and not offer.passes else View.of(learner, fused)
    update = learner.change(stint.shared, own)
    is_sound = (norm := length(update)) <= LARGEST_CLAIM
    offer = Offer(
        base=offer.base,
        passes=offer.passes + 1,
        moved=movement(start, View.of(learner, own), others, strategy.psi),
        norm=norm if is_sound else None,
        gains=learner.layout.gains(update) if is_sound else [],
        milliseconds=offer.milliseconds + int(1000 * (time.monotonic() - began)),
    )
    return replace(stint, offer=offer, own=own, notes=notes, start=start)


class Worker(Protocol):
    """Who makes a pass: a thread, or the arena by its own clock."""

    def submit(self, work: Callable[[Learner], Stint]) -> "Future[Stint]": ...

    def stop(self) -> None: ...

    def now(self) -> float: ...


class Background:
    def __init__(self, learner: Learner, wake: Callable[[], object]) -> None:
        self._learner, self._wake, self._thread = learner, wake, ThreadPoolExecutor(1)

    def submit(self, work: Callable[[Learner], Stint]) -> "Future[Stint]":
        future = self._thread.submit(work, self._learner)
        future.add_done_callback(lambda _: self._wake())
        return future

    def stop(self) -> None:
        """Give up the pass at its next batch."""
        self._learner.halted.set()
        self._thread.shutdown()

    def now(self) -> float:
        return time.monotonic()
