"""An entry as stored: an Ed25519 signature of 64 bytes, then the exact JSON that it covers."""

from pydantic import ValidationError

from ..crypto.identity import Identity, verify
from ..proto.charter import Charter
from ..proto.errors import Refused
from ..proto.records import Entry, Founding, Record

MAX_ENTRY_BYTES = 2**21
_SIGNATURE_BYTES = 64
_PURPOSE = b"bract entry v1\n"


def sign_entry(identity: Identity, charter: Charter, record: Record, after: str | None = None) -> bytes:
    body = Entry(run=charter.run, author=identity.name, record=record, after=after).model_dump_json().encode()
    return identity.sign(_PURPOSE + body) + body


def parse_entry(stored: bytes) -> Entry:
    """What an entry says, true or not."""
    if len(stored) > MAX_ENTRY_BYTES:
        raise Refused(f"it is over {MAX_ENTRY_BYTES} bytes")
    try:
        return Entry.model_validate_json(stored[_SIGNATURE_BYTES:])
    except ValidationError as error:
        raise Refused(f"it is not a record ({error.errors()[0]['type']})") from None


def open_entry(stored: bytes, charter: Charter) -> Entry:
    """An entry whose author is in the charter and did sign it."""
    entry = parse_entry(stored)
    if entry.author not in charter.parties:
        raise Refused(f"its author {entry.author} is not in the charter")
    try:
        verify(charter.parties[entry.author], stored[:_SIGNATURE_BYTES], _PURPOSE + stored[_SIGNATURE_BYTES:])
    except Refused:
        raise Refused(f"its signature is not that of {entry.author}") from None
    return entry


def charter_in(first: bytes) -> Charter:
    """The charter in a log's first entry."""
    if not isinstance(record := parse_entry(first).record, Founding):
        raise Refused("it is not the founding")
    return Charter.parse(record.charter)
