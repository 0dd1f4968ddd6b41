"""Nearest-neighbour mixing with the trimmed mean, as a Flower strategy."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...proto.flower import Array, ArrayRecord, FedTrimmedAvg, Message, MetricRecord


class MixedTrimmedAvg(FedTrimmedAvg):
    """Each model is first replaced by the mean of its nearest, as many as are honest (Allouah et al., 2023)."""

    def __init__(self, attackers: int, **options: Any) -> None:
        super().__init__(**options)
        self.attackers = attackers

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = list(replies)
        records = [next(iter(reply.content.array_records.values())) for reply in replies]
        models = np.array([record["model"].numpy() for record in records])
        gram = (centred := models - models[0]) @ centred.T
        ranks = (gram.diagonal() - 2 * gram).argsort(axis=1).argsort(axis=1)
        nearest = ranks < max(1, len(models) - self.attackers)
        for record, mixed in zip(records, nearest / nearest.sum(axis=1, keepdims=True) @ models, strict=True):
            record["model"] = Array(mixed)
        return super().aggregate_train(server_round, replies)
