from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto import steps
from bract.proto.bract_pb2 import Frame
from bract.proto.errors import Refused
from bract.proto.flower import Message, enter
from bract.proto.frames import FRAME_BYTES, array_frames, from_frames, to_frames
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


@pytest.mark.parametrize("kept", [True, False])
def test_an_array_that_went_ahead_is_sent_once_or_withdrawn(tmp_path, kept):
    enter(make_charter(tmp_path)[0], "server")
    ahead = b"ab" * FRAME_BYTES
    payloads = [ahead if kept else b"other", b"second"]
    early = array_frames([b"ab"] * 512 + [b"ab" * 512] * 2047)
    frames = [*early, *to_frames(Message(steps.wrap(7, payloads), 1, "train.update"), [ahead])]
    assert sum(len(frame.data) for frame in frames) == len(ahead) + 6 + 5 * (not kept)
    assert [steps.payloads_of(each.content) for each in from_frames(frames, lambda: 2**30)] == [payloads]


def test_an_oversized_message_is_refused_as_it_passes_the_limit():
    frames = iter([Frame(data=bytes(600), ends=True), Frame(data=bytes(401)), Frame(data=b"y")])
    with pytest.raises(Refused, match="over the limit of 1000 bytes"):
        next(from_frames(frames, lambda: 1000))
    assert next(frames).data == b"y"


@pytest.mark.parametrize("frame", [Frame(), Frame(ends=True)])
def test_endless_empty_frames_are_refused(frame):
    with pytest.raises(Refused):
        next(from_frames(repeat(frame), lambda: 1000))


@given(st.binary(min_size=1))
def test_other_bytes_are_refused(data):
    with pytest.raises(Refused):
        next(from_frames([Frame(data=data, ends=True), Frame(head=data)], lambda: len(data)))


def test_a_payload_past_protobufs_2_gib_is_framed(tmp_path):
    enter(make_charter(tmp_path)[0], "server")
    frames = to_frames(Message(steps.wrap(1, [bytes(2**31 + 1)]), 1, "train.update"))
    assert sum(len(frame.data) for frame in frames) == 2**31 + 1
