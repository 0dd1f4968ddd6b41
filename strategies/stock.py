"""One of Flower's own strategies, run on Bract's plain updates."""

import inspect
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np

from ..crypto.fixed import Floats, length
from ..proto import flower, plugins
from ..proto.config import Choice
from ..proto.errors import BractError
from ..proto.flower import Array, ArrayRecord, ConfigRecord, FlowerStrategy, Grid, MetricRecord, RecordDict
from ..proto.schema import suggest


class Stock:
    """It sees the model as one array that starts at zero, since the server has only the updates."""

    def __init__(self, choice: Choice) -> None:
        self._title = f"Strategy {choice.name!r}"
        try:
            kind = resolve_name(choice.name)
        except (ImportError, AttributeError, ValueError) as error:
            raise BractError(
                f"Cannot import {choice.name!r}: {error}.",
                'Name one of Flower\'s like "flwr.serverapp.strategy:FedAdam", or a file like "mine.py:Mine".',
            ) from None
        if not (isinstance(kind, type) and issubclass(kind, FlowerStrategy)):
            raise BractError(
                f"{self._title} is not a flwr.serverapp.strategy.Strategy.",
                "Name one of Bract's by its entry point, or as my_file.py:MyStrategy.",
            )
        known = inspect.signature(kind).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            for key in choice.options.keys() - known.keys():
                raise BractError(f"Wrong configuration at strategy: unknown key {key!r}.", suggest(key, known))
        for key, value in choice.options.items():
            if key in known and isinstance(known[key].default, int | float) and not isinstance(value, int | float):
                raise BractError(f"Wrong configuration at strategy.{key}: it should be a number, not {value!r:.60}.")
        try:
            self._strategy = kind(**choice.options)
        except Exception as error:  # Flower raises several kinds at a wrong option
            raise BractError(
                f"Wrong configuration at strategy: {error}.", "See Flower's docs for its options."
            ) from None
        self._model: Floats | float = 0.0
        self._overshot = False

    def combine(self, round: int, updates: dict[str, Floats], examples: dict[str, int], bound: float) -> Floats:
        """The round's change to the model, clipped to the bound as any sum is."""
        sites = {flower.node_id(site): site for site in updates}
        model = self._model + np.zeros_like(next(iter(updates.values())))
        with plugins.faults(self._title, f" in round {round}"), _repeatable_and_quiet(round):
            messages = self._strategy.configure_train(round, _record(model), ConfigRecord(), cast(Grid, _Nodes(sites)))
            replies = []
            for message in sorted(messages, key=lambda message: message.metadata.dst_node_id):
                site = sites[message.metadata.dst_node_id]
                metrics = MetricRecord({"num-examples": examples[site]})
                replies.append(
                    flower.reply(message, RecordDict({"arrays": _record(model + updates[site]), "metrics": metrics}))
                )
            arrays, _ = self._strategy.aggregate_train(round, replies)
            change: Floats = (arrays.to_numpy_ndarrays()[0] if arrays else model) - model
        if not np.isfinite(size := length(change)):
            code = type(self._strategy).aggregate_train.__code__
            raise plugins.fault(self._title, f"returned NaN in round {round}", (code.co_filename, code.co_firstlineno))
        if self._overshot:
            spread = np.array([*updates.values()])
            change = change.clip(spread.min(axis=0, initial=0), spread.max(axis=0, initial=0))
        return change * min(1, bound / (size or bound))

    def accept(self, change: Floats) -> None:
        self._model = self._model + change

    def veto(self) -> None:
        """A step size that is too large for the model would have every round vetoed, so it is reined in from here.

        No parameter then moves farther than some site's update moves it. A mean or a median never does.
        """
        self._overshot = True


class _Nodes:
    """As much of a `Grid` as sampling needs. Flower would wait for ever for nodes that a round does not have."""

    def __init__(self, sites: dict[int, str]) -> None:
        self._nodes, self._asked = sorted(sites), 0

    def get_node_ids(self) -> list[int]:
        self._asked += 1
        if self._asked > 4:
            raise RuntimeError(f"it waits for more sites than the round's {len(self._nodes)}; lower its min_*_nodes")
        return self._nodes


def _record(model: Floats) -> ArrayRecord:
    return ArrayRecord({"model": Array(model)})


@contextmanager
def _repeatable_and_quiet(round: int) -> Iterator[None]:
    """Flower samples with Python's global generator, and a restarted server must sample as it did."""
    logger: Any = logging.getLogger("flwr")
    state, level = random.getstate(), logger.level
    random.seed(round)
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        random.setstate(state)
        logger.setLevel(level)
