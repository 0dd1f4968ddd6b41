"""Processes that each hold a copy of an object and work with it side by side, since SEAL's binding keeps the GIL.

They talk over their own pipes alone, and end when those close, so none outlives its parent.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import cycle, islice
from typing import Any

from ..proto.errors import BractError, Refused

_MOST = 12
"""More would wait for the parent, which cuts up and hands over the work."""
_BATCH = 16


def cores() -> int:
    """How many this process should use. `OMP_NUM_THREADS` says so, as it does for training."""
    from joblib import cpu_count

    given = os.environ.get("OMP_NUM_THREADS", "")
    return min(_MOST, int(given) if given.isdecimal() else cpu_count())


class Crew:
    def __init__(self, size: int, kind: type, *arguments: object) -> None:
        """Each of `size` processes makes `kind(*arguments)`."""
        self._size, self._recipe = size, (kind, arguments)
        self._hands: list[subprocess.Popen[bytes]] = []
        weakref.finalize(self, _dismiss, self._hands)

    def map(self, method: str, items: Iterable[object], *arguments: object) -> Iterator[Any]:
        """What that method makes of each item, in order."""
        rest, busy = iter(items), deque[subprocess.Popen[bytes]]()
        try:
            for hand in cycle(self._hands or self._hire()):
                done = _take(busy.popleft()) if busy and busy[0] is hand else []
                if batch := [*islice(rest, _BATCH)]:
                    _give(hand, (method, batch, arguments))
                    busy.append(hand)
                yield from done
                if not busy:
                    return
        except BaseException as error:
            _dismiss(self._hands)  # their pipes hold answers that nobody will read
            if isinstance(error, BrokenPipeError | EOFError | pickle.UnpicklingError):
                raise BractError(
                    "A process that encrypts for this site was ended, perhaps for lack of memory.",
                    "Run the command again. With OMP_NUM_THREADS=1 it starts no such process.",
                ) from None
            raise

    def _hire(self) -> list["subprocess.Popen[bytes]"]:
        command, environment = [sys.executable, "-P", "-m", __name__], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        for _ in range(self._size):
            self._hands.append(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            )
        for hand in self._hands:
            _give(hand, self._recipe)
        return self._hands


def _give(hand: "subprocess.Popen[bytes]", order: object) -> None:
    assert hand.stdin
    pickle.dump(order, hand.stdin, pickle.HIGHEST_PROTOCOL)
    hand.stdin.flush()


def _take(hand: "subprocess.Popen[bytes]") -> list[Any]:
    assert hand.stdout
    answer: list[Any] | str = pickle.load(hand.stdout)
    if isinstance(answer, str):
        raise Refused(answer)
    return answer


def _dismiss(hands: list["subprocess.Popen[bytes]"]) -> None:
    while hands:
        with suppress(OSError), hands.pop() as hand:
            hand.kill()


def _work() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer
    kind, arguments = pickle.load(sys.stdin.buffer)
    own = kind(*arguments)
    while True:
        method, batch, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer: list[Any] | str = [getattr(own, method)(item, *arguments) for item in batch]
        except Refused as refusal:
            answer = refusal.cause
        pickle.dump(answer, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
        _work()
    os._exit(0)
