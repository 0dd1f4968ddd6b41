"""A party's request to be put in the charter. It holds public keys only."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator

from ..crypto.certificates import is_authority, lapse
from ..crypto.identity import Identity, verify
from ..proto import files
from ..proto.charter import Party
from ..proto.config import LEDGER, SERVER, site_name
from ..proto.errors import BractError, Refused
from ..proto.files import PathLike
from ..proto.schema import Frozen, parse_document
from ..proto.text import read_text
from .folders import has_keys, make_keys

FILE = "request.json"
_AGAIN = "Get the request.json that `bract enroll` wrote, unchanged."


def _party_name(name: str) -> str:
    return name if name == LEDGER else site_name(name)


class Request(Frozen):
    format: Literal[1] = 1
    name: Annotated[str, AfterValidator(_party_name)]
    party: Party
    signature: bytes
    """By the party, so that nobody enrolls another's keys."""

    @classmethod
    def write(cls, folder: Path, identity: Identity) -> Self:
        signature = identity.sign(_statement(identity.name, identity.party))
        request = cls(name=identity.name, party=identity.party, signature=signature)
        files.write(folder / FILE, f"{request.model_dump_json(indent=1)}\n".encode())
        return request

    @classmethod
    def read(cls, path: Path) -> Self:
        path = path / FILE if path.is_dir() else path
        request = parse_document(cls, read_text(path, limit=2**20), source=path, kind="a request", remedy=_AGAIN)
        try:
            verify(request.party, request.signature, _statement(request.name, request.party))
            if not is_authority(request.party.authority):
                raise Refused("its certificate is malformed")
        except Refused as refusal:
            raise BractError(f"{path} has been changed: {refusal}.", _AGAIN) from None
        if reason := lapse(request.party.authority):
            raise BractError(f"The certificate in {path} {reason}.", "Check both clocks, and run `bract renew` there.")
        return request


def enroll(folder: PathLike, *, name: str) -> Request:
    """Make a site's keys in `folder`, where they stay, and its `request.json`. Running it again changes nothing.

    The name "ledger" is for an operator who runs the ledger with a key that the hub never sees.
    """
    folder = Path(folder)
    try:
        _party_name(name)
    except ValueError as error:
        raise BractError(str(error)) from None
    if has_keys(folder / SERVER):
        raise BractError(f"{folder} is a hub.", "Give each site a folder of its own.")
    return Request.write(folder, make_keys(folder / LEDGER if name == LEDGER else folder, name))


def _statement(name: str, party: Party) -> bytes:
    return f"bract request v1\n{name}\n{party.signing_key.hex()}\n{party.sealing_key.hex()}\n{party.authority}".encode()
