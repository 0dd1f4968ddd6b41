"""Any of Bract's strategies as a strategy for an ordinary Flower app."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..crypto.fixed import Floats, length
from ..proto.flower import Array, ArrayRecord, ConfigRecord, FlowerFedAvg, Grid, Message, MetricRecord
from . import rules
from .base import Evidence, State, Strategy, Weights
from .guard import Guarded

_logger = logging.getLogger("flwr")


class FlowerAdapter(FlowerFedAvg):
    """Flower's `FedAvg`, whose options it takes, with `strategy` giving the weights.

    It clips updates as Bract's round does. There is no encryption, ledger or veto. A site's name is its node's id.
    """

    def __init__(self, strategy: Strategy, *, anchor: int | None = None, rounds: int = 20, **options: Any) -> None:
        """`anchor` is a trusted node's id. `start` sets `rounds`; give it if you run the rounds yourself."""
        super().__init__(**options)
        self.strategy, self.rounds, self._anchor = strategy, rounds, None if anchor is None else str(anchor)
        self.weights: dict[int, dict[int, float]] = {}
        """By round and node, the share of the aggregate."""
        self._guarded, self._state, self._members = Guarded(strategy, type(strategy).__name__), State(), list[str]()
        self._model: dict[str, Any] = {}
        self._travelled: Floats | float = 0.0

    def start(self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, *more: Any, **named: Any) -> Any:
        self.rounds, self._state, self.weights, self._travelled = num_rounds, {}, {}, 0.0
        return super().start(grid, initial_arrays, num_rounds, *more, **named)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        self._model = {key: array.numpy() for key, array in arrays.items()}
        if self.strategy.proximal:
            config["proximal-mu"] = self.strategy.proximal
        sampled = {str(m.metadata.dst_node_id): m for m in super().configure_train(server_round, arrays, config, grid)}
        self._members = sorted({*self._members, *sampled})
        return [sampled[site] for site in self._guarded.select(self._state, sorted(sampled), server_round)]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        given = {str(reply.metadata.src_node_id): reply for reply in replies}
        read = {site: self._read(given[site]) for site in sorted(given)}
        if not (usable := {site: each for site, each in read.items() if each is not None}):
            return None, None
        # Counters, such as BatchNorm's, are averaged with the rest but are no part of an update's direction.
        floats = np.concatenate([np.full(array.size, array.dtype.kind == "f") for array in self._model.values()])
        updates = np.array([update for update, _ in usable.values()])
        norms = np.array([length(update[floats]) for update in updates])
        bound = rules.bound_of(dict(zip(usable, norms, strict=True)), self._anchor) or 1.0
        updates *= (bound / norms.clip(bound))[:, None]
        directions = updates if floats.all() else updates[:, floats]
        heading = (self._travelled + np.zeros(len(floats)))[floats]
        evidence = Evidence(
            round=server_round,
            rounds=max(self.rounds, server_round),
            members=sorted({*self._members, *usable}),
            sites=list(usable),
            gram=directions @ directions.T if self.strategy.needs_products else np.empty((0, 0)),
            bound=bound,
            claimed_examples={site: examples for site, (_, examples) in usable.items()},
            progress=directions @ heading / length(heading) if self.strategy.needs_progress and heading.any() else None,
            anchor=self._anchor,
        )
        self._state, quality = self._guarded.weigh(self._state, evidence)
        if not (total := sum(quality.values())):
            return None, None
        shares: Weights = {site: quality.get(site, 0) / total for site in usable}
        self.weights[server_round] = {int(site): share for site, share in shares.items()}
        trusted = [given[site].content for site, share in shares.items() if share]
        change = np.array([*shares.values()]) @ updates
        self._travelled = self._travelled + change
        return self._moved(change), self.train_metrics_aggr_fn(trusted, self.weighted_by_key)

    def _read(self, reply: Message) -> tuple[Floats, int] | None:
        """A reply's update and its claimed size. A faulty one is left out, so that one node cannot end the run."""
        try:
            (arrays,), (metrics,) = reply.content.array_records.values(), reply.content.metric_records.values()
            parts = [
                arrays[key].numpy().reshape(array.shape).astype(float) - array for key, array in self._model.items()
            ]
            update, examples = np.concatenate(parts, axis=None), metrics[self.weighted_by_key]
            if isinstance(examples, list) or not (0 <= examples < 2**63 and math.isfinite(length(update))):
                raise ValueError("it holds NaN, infinity or an impossible size")
        except (KeyError, TypeError, ValueError) as error:
            why = reply.error.reason if reply.has_error() else repr(error)
            _logger.warning("Left out the reply of node %d: %s", reply.metadata.src_node_id, why)
            return None
        return update, int(examples)

    def _moved(self, change: Floats) -> ArrayRecord:
        record, parts = ArrayRecord(), np.split(change, np.cumsum([array.size for array in self._model.values()]))
        for (key, array), part in zip(self._model.items(), parts, strict=False):
            moved = array + part.reshape(array.shape)
            record[key] = Array(np.asarray(moved if array.dtype.kind == "f" else np.rint(moved), array.dtype))
        return record
