"""Decrypting the providers' counts, and leaving out a provider whose counts no rows could have."""

import logging
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from ..crypto.counts import Counts, Form, SecretKey
from ..proto.contract import Deal
from ..proto.errors import Refused
from ..proto.trades import Reply
from .tally import Whole
from .trader import Trader

_logger = logging.getLogger(__name__)


class Reader:
    def __init__(self, trader: Trader, deal: Deal, key: SecretKey, classes: int) -> None:
        self._trader, self._deal, self._key, self._classes = trader, deal, key, classes
        self.totals: dict[str, list[Counts]] = {name: [] for name in deal.listings}
        """What each provider that is still believed has answered at each level."""

    def add(self, replies: Mapping[str, Reply], widths: Whole, totals: Counts, yes: Counts) -> None:
        """Add a level's replies to those counts. The server adds the large part, unless its sum does not hold."""
        own = {name: self._totals(name, replies[name], widths) for name in replies if name in self.totals}
        sound = {name: each for name, each in own.items() if each is not None}
        together = self._counts(replies, sound, widths, yes.shape) if sound else 0
        if together is None:
            apart = {name: self._counts(replies, {name: each}, widths, yes.shape) for name, each in sound.items()}
            sound = {name: each for name, each in sound.items() if apart[name] is not None}
            together = sum(each for each in apart.values() if each is not None)
        for name in own.keys() - sound.keys():
            _logger.warning("The counts of %s are impossible, and it is left out from here.", name)
            del self.totals[name]
        for name, each in sound.items():
            self.totals[name].append(each)
            totals += each
        yes += together

    def _totals(self, name: str, reply: Reply, widths: Whole) -> Counts | None:
        totals = self._read([reply.totals], Form(widths, self._classes))
        rows, trees = self._deal.listings[name].rows, self._deal.purchase.trees
        return None if totals is None or totals.sum(dtype=np.int64) > rows * trees else totals

    def _counts(
        self, replies: Mapping[str, Reply], totals: Mapping[str, Counts], widths: Whole, shape: tuple[int, ...]
    ) -> Counts | None:
        yes = self._read([replies[name].counts for name in totals], Form(widths, shape[1] * shape[2]))
        if yes is None:
            return None
        yes = yes.reshape(shape)
        return yes if (yes.max(axis=2) <= sum(totals.values())).all() else None

    def _read(self, digests: list[str], form: Form) -> Counts | None:
        with suppress(Refused):
            return self._key.decrypt(self._trader.get(self._deal, *digests, ciphertexts=form.ciphertexts), form)
        self._trader.ledger.sync()
        if self._trader.name in self._deal.lapsed:
            raise Refused("the deadline has passed")
        return None
