"""Asking the server how the run stands."""

from pathlib import Path

import grpc
from pydantic import ValidationError

from ..clients.acceptance import last_accepted
from ..crypto.identity import Identity
from ..crypto.link import Link
from ..proto import charter as charters
from ..proto.bract_pb2 import StatusRequest
from ..proto.bract_pb2_grpc import GridStub
from ..proto.charter import Charter
from ..proto.config import SERVER
from ..proto.errors import BractError
from ..proto.files import PathLike
from ..proto.membership import Membership
from ..proto.records import End
from ..proto.status import SiteStatus, Status
from .folders import parties_in, stored_log


def status(folder: PathLike = ".") -> Status:
    """Who is connected, the round, and what it waits for. `folder` is the hub's or a site's."""
    folder = Path(folder)
    own, log = parties_in(folder)[0], stored_log(folder)
    if log and log.ended:
        return Status(
            round=len(log.transcript.rounds),
            rounds=log.charter.terms.rounds,
            doing=f"The run has {log.transcript.run[End].status}.",
            sites=dict.fromkeys(log.charter.members, SiteStatus(connected=False, note="")),
            amendment="",
        )
    if own == folder:
        charter = last_accepted(folder)
    else:
        charter = Charter.read(folder / charters.FILE) if (folder / charters.FILE).exists() else None
    if charter is None:
        raise BractError(
            f"{folder} has no charter yet.", f"Run `bract {'client' if own == folder else 'admit'}` first."
        )
    if charter.terms.market:
        raise BractError("A market has no rounds.", "Run `bract audit` on the hub, or `bract market list` at a member.")
    membership = Membership(log.charter if log and log.charter.revision > charter.revision else charter)
    link: Link[GridStub] = Link(Identity.read(own), membership, SERVER, GridStub)
    try:
        return Status.model_validate_json(link.stub.Status(StatusRequest(), timeout=5).status)
    except grpc.RpcError as error:
        here = f"The copy in {folder} has {len(log.transcript.closed)} closed rounds." if log else ""
        raise BractError(link.explain(error), here) from None
    except ValidationError:
        raise BractError("The server's status is malformed.", "Install the same release on both.") from None
