"""What the server asks of a site, as Flower messages. All else that a site needs is on the ledger."""

from collections.abc import Sequence
from enum import StrEnum

from pydantic import TypeAdapter, ValidationError

from .blobs import Payload
from .flower import ArrayRecord, ConfigRecord, RecordDict, carrying


class Step(StrEnum):
    """A message type. The comments give the payloads down and up."""

    NAME = "query.name"  # on Flower's engines, a random text; the site's name and its signature of that text
    JOIN = "query.join"  # nothing; which of KEY, COUNT and CATCH_UP the site needs
    DEAL = "query.deal"  # nothing; each member's sealed key, then the evaluation keys
    KEY = "query.key"  # the site's sealed key and the evaluation keys; nothing
    COUNT = "query.count"  # nothing; the site's statistics
    SCALE = "query.scale"  # their sum; nothing
    SHARE = "query.share"  # a member's name; the model, sealed to that member
    CATCH_UP = "query.catch_up"  # that snapshot; nothing
    TRAIN = "train.update"  # nothing; the update
    SKETCH = "query.sketch"  # nothing; the sketch, and from the guide the heading
    ANSWER = "query.answer"  # the inner products and any progress; the same, decrypted and rounded
    SCORE = "evaluate.score"  # under open scoring, every update of the round; nothing
    VOTE = "evaluate.vote"  # the sum; nothing
    PROBE = "query.probe"  # the projections; nothing
    COSIGN = "query.cosign"
    TEST = "evaluate.test"
    LEAVE = "query.leave"


REFUSAL = 100
"""The code of the error by which a site declines a step. Flower's own are lower."""
MAX_MESSAGE_BYTES = 2**34


def greeting(run: str, challenge: bytes) -> bytes:
    """What a site signs to show which of Flower's nodes it is."""
    return f"bract node v1 {run}\n".encode() + challenge


def message_limit(*, members: int, parameters: int, model_bytes: int, updates: int = 1) -> int:
    """More than any honest message of a run: the sealed keys, a sum, a snapshot, or that many updates."""
    return min(MAX_MESSAGE_BYTES, 2**24 + 2**18 * members + 17 * parameters * updates + model_bytes)


def wrap(round: int, payloads: Sequence[Payload]) -> RecordDict:
    content = RecordDict({"step": ConfigRecord({"round": round})})
    if payloads:
        content["payloads"] = carrying(payloads)
    return content


def round_of(content: RecordDict) -> int:
    number = record.get("round") if isinstance(record := content.get("step"), ConfigRecord) else None
    return number if isinstance(number, int) else -1


def payloads_of(content: RecordDict) -> list[Payload]:
    return (
        [array.data for array in record.values()] if isinstance(record := content.get("payloads"), ArrayRecord) else []
    )


_NUMBERS = TypeAdapter(list[int])


def numbers_payload(numbers: list[int]) -> bytes:
    return _NUMBERS.dump_json(numbers)


def numbers_in(payload: Payload) -> list[int]:
    """The whole numbers in it; none if it is anything else."""
    try:
        return _NUMBERS.validate_json(bytes(payload))
    except ValidationError:
        return []
