import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto import steps
from bract.proto.bract_pb2 import Frame
from bract.proto.errors import Refused
from bract.proto.flower import Message, enter
from bract.proto.frames import FRAME_BYTES, from_frames, to_frames
from support import make_charter


@given(st.lists(st.integers(0, 3 * FRAME_BYTES), max_size=3))
def test_messages_cross_in_frames_of_bounded_size(tmp_path, sizes):
    enter(make_charter(tmp_path)[0], "server")
    payloads = [bytes([index]) * size for index, size in enumerate(sizes)]
    frames = list(to_frames(Message(steps.wrap(7, payloads), 1, "train.update"))) * 2
    assert max(len(frame.data) for frame in frames) <= FRAME_BYTES
    received = [
        (steps.round_of(each.content), steps.payloads_of(each.content))
        for each in from_frames(frames, lambda: sum(sizes))
    ]
    assert received == [(7, payloads)] * 2


def test_an_oversized_message_is_refused_at_its_first_frame():
    frames = iter([Frame(sizes=[600, 401], data=b"x"), Frame(data=b"y")])
    with pytest.raises(Refused, match="1001 bytes in 2 arrays is over the limit of 1000"):
        next(from_frames(frames, lambda: 1000))
    assert next(frames).data == b"y"


@given(st.binary(min_size=1))
def test_other_bytes_are_refused(data):
    with pytest.raises(Refused):
        next(from_frames([Frame(sizes=[len(data)], data=data), Frame(data=data)], lambda: len(data)))


def test_a_payload_past_protobufs_2_gib_is_framed(tmp_path):
    enter(make_charter(tmp_path)[0], "server")
    head, *frames = (
        len(frame.data) if number else frame
        for number, frame in enumerate(to_frames(Message(steps.wrap(1, [bytes(2**31 + 1)]), 1, "train.update")))
    )
    assert list(head.sizes) == [sum(frames)] == [2**31 + 1]
