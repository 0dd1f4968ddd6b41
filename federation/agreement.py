"""An operator's say over the charter and its amendments."""

import json
from collections.abc import Callable
from pathlib import Path

from ..clients import acceptance
from ..crypto.identity import Identity
from ..proto.charter import Charter
from ..proto.errors import BractError, Refused
from ..proto.files import PathLike
from ..strategies import chartered_strategy, rules
from .folders import ENROLL, require_keys, stored_log

Confirm = Callable[[str], bool]
"""Shows a charter to the operator, and says whether it is accepted."""


def agreed(
    folder: Path, identity: Identity, charter: PathLike | None, accept: str | None, confirm: Confirm | None
) -> Charter:
    """The given charter or else the last accepted, if it names this member and its operator agrees to it."""
    given = Charter.read(Path(charter)) if charter else acceptance.last_accepted(folder)
    if given is None:
        raise BractError(f"{identity.name} has accepted no charter yet.", "Give the hub's with --charter.")
    _check_fingerprint(given, accept)
    if not given.has(identity.name, identity.party) or identity.name not in given.members:
        fault, how = (
            ("has other keys for", " with --replace") if identity.name in given.members else ("does not name", "")
        )
        raise BractError(
            f"The charter {fault} {identity.name}.",
            f"Have the hub admit {folder / 'request.json'}{how}, and get its new charter.",
        )
    chartered_strategy(given)
    if not (accept or acceptance.has_accepted(folder, given)):
        _ask(confirm, describe(given, identity.name))
    return given


def approve(
    folder: PathLike, *, charter: PathLike | None = None, accept: str | None = None, confirm: Confirm | None = None
) -> Charter:
    """Accept an amendment: the file `charter`, or else the one that the site's client has seen proposed.

    The client signs its consent into the ledger, at once if it is running.
    """
    folder = Path(folder)
    require_keys(folder, ENROLL)
    log, earlier = stored_log(folder), acceptance.last_accepted(folder)
    if log:
        earlier = log.charter
    if earlier is None:
        raise BractError(f"{folder} has no charter to amend.", "Start `bract client` with the hub's charter.")
    if charter:
        amendment = Charter.read(Path(charter))
    elif log and (log.transcript.membership.proposal or earlier.revision):
        amendment = log.transcript.membership.proposal or earlier
    else:
        raise BractError("This site has seen no amendment.", "Start its client, or give the file with --charter.")
    _check_fingerprint(amendment, accept)
    changes = "It is in force already."
    if amendment.fingerprint != earlier.fingerprint:
        try:
            amendment.check_amends(earlier)
        except Refused as refusal:
            raise BractError(f"That is no amendment: {refusal}.", "Get the hub's latest charter.") from None
        changes = f"This amendment {amendment.changes_from(earlier)}."
    if not accept:
        _ask(confirm, f"{describe(amendment, Identity.read(folder).name)}\n{changes}")
    acceptance.accept(folder, amendment)
    return amendment


def describe(charter: Charter, reader: str) -> str:
    """All that an operator agrees to."""
    terms = charter.terms.model_dump(mode="json")
    terms = {key: terms[key] for key in ("market", "deadline", "anchor")} if charter.terms.market else terms
    width = max(map(len, [*terms, *charter.members]))
    lines = ["Terms", *(f"  {key:{width}}  {json.dumps(value)}" for key, value in terms.items()), "Hub"]
    lines += [f"  {name:{width}}  {service.address}" for name, service in charter.services.items()]
    lines += ["Members, with their keys"]
    for name, party in charter.members.items():
        lines.append(f"  {name:{width}}  {party.fingerprint}{'  (this site)' if name == reader else ''}")
    if charter.terms.market:
        return "\n".join([*lines, f"Fingerprint: {charter.fingerprint}"])
    if charter.terms.encryption == "none":
        lines.append("Updates are NOT encrypted: the server can read them.")
    if charter.terms.scoring == "open":
        lines.append("Scoring is OPEN: every member sees every other's updates.")
    elif len(charter.members) > 1 and rules.fewest_contributors(charter) < 3:
        lines.append("A sum can have fewer than three contributors, so members can work out each other's updates.")
    return "\n".join([*lines, f"Fingerprint: {charter.fingerprint}"])


def _check_fingerprint(charter: Charter, accept: str | None) -> None:
    if accept is not None and accept.strip().lower() != charter.fingerprint:
        raise BractError(
            f"The charter's fingerprint is {charter.fingerprint}, not {accept!r:.80}.",
            "It is another charter, or has been changed. Get it from the hub again, and compare with the others.",
        )


def _ask(confirm: Confirm | None, description: str) -> None:
    if not (confirm and confirm(description)):
        raise BractError("The charter was not accepted.", "To accept it without being asked, add --accept FINGERPRINT.")
