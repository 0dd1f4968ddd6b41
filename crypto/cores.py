"""Sharing SEAL's work out among the cores. Its binding keeps the GIL, so that takes processes.

They are forks, which see the keys and the ciphertexts without a copy. Only Linux forks safely beside threads, so
other systems use one core.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from multiprocessing.connection import Connection
from typing import TypeVar

Item = TypeVar("Item")
_MOST = 16
"""More would wait for the parent, which takes in their results."""


def spread(work: Callable[[Item], bytes], items: Iterable[Item]) -> Iterator[bytes]:
    """`map(work, items)`. Each fork goes through all the items, so they must be cheap to make.

    What a fork fails at is done again here, and so raises here.
    """
    if sys.platform != "linux" or (count := _cores()) < 2:
        yield from map(work, items)
        return
    with ExitStack() as stack:
        pipes = [_fork(map(work, islice(items, start, None, count)), stack) for start in range(count)]
        for item, pipe in zip(items, cycle(pipes)):
            try:
                result = pipe.recv_bytes()
            except (EOFError, OSError):
                result = work(item)
            yield result


def _cores() -> int:
    """`OMP_NUM_THREADS` limits them, as it does for training."""
    from joblib import cpu_count

    given = os.environ.get("OMP_NUM_THREADS", "")
    return min(_MOST, int(given) if given.isdecimal() else cpu_count())


def _fork(results: Iterator[bytes], stack: ExitStack) -> Connection:
    import fcntl

    reading, writing = os.pipe()
    pipe = stack.enter_context(Connection(reading, writable=False))
    with suppress(OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 2**20)
    # Without the memory for a fork, its pipe stays empty.
    with Connection(writing, readable=False) as back, suppress(OSError), warnings.catch_warnings(action="ignore"):
        if child := os.fork():
            stack.callback(os.waitpid, child, 0)
            stack.callback(os.kill, child, signal.SIGKILL)
        else:
            try:
                gc.disable()
                # If the parent is killed, its ports and locks are free at once, and the next write here fails.
                os.closerange(3, writing)
                os.closerange(writing + 1, os.sysconf("SC_OPEN_MAX"))
                for result in results:
                    back.send_bytes(result)
            finally:
                os._exit(0)
    return pipe
