"""Flower messages of any size, as a stream of small frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from .blobs import Gather, Payload, blocks, joined
from .bract_pb2 import Frame
from .errors import Refused
from .flower import Message, put_together, take_apart

FRAME_BYTES = 2**20
_MOST_ARRAYS = 10_000


def array_frames(pieces: Iterable[bytes]) -> Iterator[Frame]:
    """One array, from pieces of at most `FRAME_BYTES`."""
    waiting: list[bytes] = []
    for piece in pieces:
        if sum(map(len, waiting)) + len(piece) > FRAME_BYTES:
            yield Frame(data=b"".join(waiting))
            waiting.clear()
        waiting.append(piece)
    yield Frame(data=b"".join(waiting), ends=True)


def to_frames(message: Message, ahead: Sequence[bytes] = ()) -> Iterator[Frame]:
    """`ahead` are arrays whose frames have gone before. The last of them may be the message's first."""
    head, arrays = take_apart(message)
    sent = bool(ahead and arrays and arrays[0] is ahead[-1])
    for array in arrays[sent:]:
        yield from array_frames(blocks(array, FRAME_BYTES))
    yield Frame(head=head, withdrawn=len(ahead) - sent)


def from_frames(frames: Iterable[Frame], limit: Callable[[], int], gather: Gather = joined) -> Iterator[Message]:
    """The messages in a stream. Raises `Refused` at a malformed one, and as soon as one is over `limit`."""
    stream = iter(frames)
    for first in stream:
        try:
            yield _message(chain([first], stream), limit(), gather)
        except EOFError:
            return


def _message(stream: Iterator[Frame], limit: int, gather: Gather) -> Message:
    size = 0

    def pieces(rest: Iterator[Frame]) -> Iterator[bytes]:
        nonlocal size
        for frame in rest:
            data = frame.data
            if frame.head or not (data or frame.ends):
                raise Refused("a message has a frame that is empty or out of place")
            if (size := size + len(data)) > limit or len(arrays) >= _MOST_ARRAYS:
                raise Refused(f"a message is over the limit of {limit} bytes or {_MOST_ARRAYS} arrays")
            yield data
            if frame.ends:
                return
        raise EOFError

    arrays: list[Payload] = []
    for frame in stream:
        if frame.head:
            return put_together(frame.head, arrays[frame.withdrawn :])
        arrays.append(gather(pieces(chain([frame], stream))))
    raise EOFError
