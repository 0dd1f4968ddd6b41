"""Who is in a run and whose key counts, as the ledger has it."""

from .charter import Charter
from .errors import BractError, Refused, listed
from .records import Amendment, Consent, Dealing, Founding, Keys, Proposal

MEMBERSHIP = Founding | Proposal | Consent | Amendment | Dealing | Keys


class Membership:
    def __init__(self, given: Charter) -> None:
        self.given = given
        """The charter that this party started with. It may be older or newer than the one in force."""
        self.charters: list[Charter] = []
        """Each that has been in force, oldest first."""
        self.proposal: Charter | None = None
        self.consents: set[str] = set()
        self.dealing = Dealing(number=0, dealer=given.dealer)
        self.keys: Keys | None = None
        self.final = False
        """Whether the run has ended, so that nothing here can change."""

    @property
    def charter(self) -> Charter:
        """The one in force."""
        return self.charters[-1] if self.charters else self.given

    @property
    def newest(self) -> Charter:
        """The one with the latest addresses and certificates that this party has reason to trust."""
        return max(self.charter, self.given, key=lambda charter: charter.revision)

    @property
    def approved(self) -> bool:
        """Whether more than half the members, and any anchor, have consented to the proposal."""
        return len(self.consents) >= self.charter.quorum and self.charter.terms.anchor in (None, *self.consents)

    @property
    def pending(self) -> str:
        """The proposal in words, if there is one."""
        if not (proposal := self.proposal):
            return ""
        anchor = self.charter.terms.anchor
        return (
            f"Amendment {proposal.fingerprint} {proposal.changes_from(self.charter):.250}. It needs the approval of "
            f"{self.charter.quorum} members{f', {anchor} among them' if anchor else ''}, and has that of "
            f"{listed(sorted(self.consents), 5) or 'none'}."
        )

    def add(self, author: str, record: MEMBERSHIP, *, between_rounds: bool) -> None:
        """Take in a record, or raise `Refused` and change nothing."""
        if isinstance(record, Amendment | Dealing | Keys) and not between_rounds:
            raise Refused("members and keys change only between rounds")
        if isinstance(record, Consent | Amendment) and not (
            self.proposal and self.proposal.fingerprint == record.charter
        ):
            raise Refused("that charter is not the one proposed")
        match record:
            case Founding():
                if (charter := _parse(record.charter)).fingerprint != self.given.run or charter.revision:
                    raise Refused("it holds another charter")
                if self.given.revision:
                    self.given.check_amends(charter)
                self._enact(charter, dealing=0)
            case Proposal():
                (charter := _parse(record.charter)).check_amends(self.proposal or self.charter)
                self.proposal, self.consents = charter, set()
            case Consent():
                if author in self.consents:
                    raise Refused(f"{author} has already consented")
                self.consents.add(author)
            case Amendment():
                if not (self.proposal and self.approved):
                    raise Refused(f"too few members have consented to the amendment: {sorted(self.consents)}")
                self._enact(self.proposal, dealing=self.dealing.number + 1)
            case Dealing():
                anchor = self.charter.terms.anchor
                if record.number != self.dealing.number + 1:
                    raise Refused(f"dealing {record.number} cannot come now")
                if record.dealer not in ([anchor] if anchor else self.charter.members):
                    raise Refused(f"{record.dealer} may not deal")
                self.dealing, self.keys = record, None
            case Keys():
                if self.keys or (record.dealing, author) != (self.dealing.number, self.dealing.dealer):
                    raise Refused(f"{author} may not sign a record of kind keys now")
                if record.sealed.keys() != self.charter.members.keys():
                    raise Refused("the key is not sealed to exactly the members")
                self.keys = record

    def _enact(self, charter: Charter, *, dealing: int) -> None:
        self.charters.append(charter)
        self.proposal, self.consents = None, set()
        self.dealing, self.keys = Dealing(number=dealing, dealer=charter.dealer), None


def _parse(text: str) -> Charter:
    try:
        return Charter.parse(text)
    except BractError as error:
        raise Refused(error.cause.rstrip(".")) from None
