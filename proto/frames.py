"""Flower messages of any size, as a stream of small frames."""

import io
from collections.abc import Callable, Iterable, Iterator

from .bract_pb2 import Frame
from .errors import Refused
from .flower import Message, put_together, take_apart

FRAME_BYTES = 2**20
_MOST_ARRAYS = 10_000


def to_frames(message: Message) -> Iterator[Frame]:
    head, arrays = take_apart(message)
    yield Frame(sizes=map(len, arrays), data=head)
    for array in arrays:
        for start in range(0, len(array), FRAME_BYTES):
            yield Frame(data=array[start : start + FRAME_BYTES])


def from_frames(frames: Iterable[Frame], limit: Callable[[], int]) -> Iterator[Message]:
    """The messages in a stream. Raises `Refused` at a malformed one, and at the first frame of one over `limit`."""
    stream = iter(frames)
    for head in stream:
        if (size := sum(head.sizes)) > limit() or len(head.sizes) > _MOST_ARRAYS:
            raise Refused(f"a message of {size} bytes in {len(head.sizes)} arrays is over the limit of {limit()} bytes")
        try:
            yield put_together(head.data, [_gather(stream, size) for size in head.sizes])
        except EOFError:
            return


def _gather(stream: Iterator[Frame], size: int) -> bytes:
    array = io.BytesIO()
    while missing := size - array.tell():
        if (frame := next(stream, None)) is None:
            raise EOFError
        if not 0 < array.write(frame.data) <= missing:
            raise Refused("a message is not of the size it declares")
    return array.getvalue()
