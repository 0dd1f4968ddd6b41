"""Running a site from its folder, and its operator's say over the charter."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..clients import acceptance
from ..crypto.identity import Identity
from ..proto.charter import Charter
from ..proto.config import SiteConfig
from ..proto.errors import BractError, Refused
from ..proto.files import PathLike
from ..report.summary import Summary
from ..strategies import chartered_strategy, rules
from ..tasks import TASKS, own_options
from .folders import occupied, require_keys, stored_log

if TYPE_CHECKING:
    from ..clients.learner import Learner
    from ..clients.site import Site

Confirm = Callable[[str], bool]
"""Shows a charter to the operator, and says whether it is accepted."""
_logger = logging.getLogger(__name__)
ENROLL = "Give the folder that `bract enroll` made."


def run_client(
    folder: PathLike,
    *,
    data: PathLike,
    charter: PathLike | None = None,
    accept: str | None = None,
    reference: PathLike | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    confirm: Confirm | None = None,
) -> Summary:
    """Take part in the run, or the rest of it, and leave the model and this site's report in `folder`.

    A charter needs `accept` or `confirm` the first time only, and without `charter` the last accepted one counts.
    `settings` say how the site's file is read, such as `{"value": "load_mw"}`. `reference` is public data, on which
    an asynchronous strategy's reputation compares models.
    """
    with opened_site(Path(folder), data, charter, accept, reference, device, settings or {}, confirm) as site:
        from ..clients.line import attend
        from ..report.folder import publish
        from ..report.live import reporting

        with reporting(Path(folder), out=Path(folder)):
            attend(site)
        return publish(Path(folder), out=Path(folder), site=site.identity.name)


@contextmanager
def opened_site(
    folder: Path,
    data: PathLike,
    charter: PathLike | None,
    accept: str | None,
    reference: PathLike | None,
    device: str,
    settings: Mapping[str, Any],
    confirm: Confirm | None = None,
) -> Iterator["Site"]:
    with occupied(folder, remedy=ENROLL) as identity:
        given = agreed(folder, identity, charter, accept, confirm)
        if given.terms.market:
            raise BractError("The charter is for a data market.", "Run `bract market offer` or `bract market buy`.")

        # Importing torch takes seconds, so it waits until all else is in order.
        from ..clients.archive import Archive
        from ..clients.site import Site

        public = Path(reference).expanduser() if reference else None
        learner = _learner(identity.name, given, Path(data).expanduser(), public, device, settings)
        site = Site(folder, Archive(folder, given), learner)
        acceptance.accept(folder, given)
        yield site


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


def describe(charter: Charter, reader: str = "") -> str:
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


def _learner(
    name: str, charter: Charter, data: Path, reference: Path | None, device: str, settings: Mapping[str, Any]
) -> "Learner":
    from ..clients.conduct import Conduct
    from ..clients.learner import Learner

    allowed, own = TASKS.find(charter.terms.task.name).site_options, own_options(charter.terms.task, settings)
    try:
        learner = Learner(
            name, charter.terms, SiteConfig(data=data, reference=reference, device=device, **own), Conduct()
        )
    except BractError as error:
        if not (named := re.findall(r"\btask\.(\w+)", error.remedy)):
            raise
        how = f"A site does that with --set {named[0]}=VALUE." if named[0] in allowed else "Those are the hub's to set."
        raise BractError(error.cause, f"{error.remedy} {how}") from None
    if str(learner.cleaning):
        _logger.warning("Cleaning %s.", learner.cleaning)
    return learner


def _check_fingerprint(charter: Charter, accept: str | None) -> None:
    if accept is not None and accept.strip().lower() != charter.fingerprint:
        raise BractError(
            f"The charter's fingerprint is {charter.fingerprint}, not {accept!r:.80}.",
            "It is another charter, or has been changed. Get it from the hub again, and compare with the others.",
        )


def _ask(confirm: Confirm | None, description: str) -> None:
    if not (confirm and confirm(description)):
        raise BractError("The charter was not accepted.", "To accept it without being asked, add --accept FINGERPRINT.")
