"""Sharing runs out among the cores."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from ..proto.errors import BractError

Result = TypeVar("Result")


def in_workers(
    work: Callable[..., Result], calls: Iterable[tuple[Any, ...]], *, workers: int | None, threads: int, remedy: str
) -> Iterator[Result]:
    """The results, in order. Without `workers`, there is one a core."""
    from joblib import Parallel, delayed, parallel_config

    # A worker that has grown is replaced, which loses nothing.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    with parallel_config("loky", inner_max_num_threads=threads):
        try:
            yield from Parallel(workers or -1, return_as="generator", batch_size=1)(delayed(work)(*c) for c in calls)
        except BrokenProcessPool:
            raise BractError("A worker's process was ended in the middle of a run.", remedy) from None
