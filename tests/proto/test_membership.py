import json

import pytest

from bract.proto.charter import Charter
from bract.proto.errors import Refused
from bract.proto.membership import Membership
from bract.proto.records import Amendment, Consent, Dealing, Founding, Keys, Proposal
from support import make_charter

DIGEST = "0" * 64


def founded(folder, **terms):
    membership = Membership(make_charter(folder, "abcd", **terms)[0])
    membership.add("server", Founding(charter=membership.given.text, milliseconds=0), between_rounds=True)
    return membership


def propose(membership, revision, without):
    table = json.loads(membership.given.text) | {"founding": membership.given.run, "revision": revision}
    del table["members"][without]
    membership.add("server", Proposal(charter=json.dumps(table)), between_rounds=False)
    return Charter.parse(json.dumps(table)).fingerprint


def consent(membership, sites, fingerprint):
    for site in sites:
        membership.add(site, Consent(charter=fingerprint), between_rounds=False)
    return membership.approved


def test_an_amendment_needs_the_anchor_as_well_as_a_majority_and_cannot_remove_it(tmp_path):
    membership = founded(tmp_path, anchor="a")
    with pytest.raises(Refused, match="the anchor 'a' is not a site"):
        propose(membership, 1, without="a")
    fingerprint = propose(membership, 1, without="d")
    assert [consent(membership, sites, fingerprint) for sites in ("bcd", "a")] == [False, True]


def test_consent_is_to_one_charter_and_an_old_one_cannot_come_back(tmp_path):
    membership = founded(tmp_path)
    old = propose(membership, 1, without="d")
    assert consent(membership, "abc", old)
    new = propose(membership, 2, without="a")
    assert not consent(membership, "bc", new)
    for fingerprint, message in ((old, "not the one proposed"), (new, "too few members")):
        with pytest.raises(Refused, match=message):
            membership.add("server", Amendment(charter=fingerprint), between_rounds=True)
    with pytest.raises(Refused, match="not a later revision"):
        propose(membership, 1, without="d")


def test_an_amendment_waits_for_the_round_to_close_and_drops_the_key(tmp_path):
    membership = founded(tmp_path)
    membership.add("a", Keys(evaluation=DIGEST, sealed=dict.fromkeys("abcd", DIGEST)), between_rounds=True)
    consent(membership, "bcd", fingerprint := propose(membership, 1, without="a"))
    with pytest.raises(Refused, match="only between rounds"):
        membership.add("server", Amendment(charter=fingerprint), between_rounds=False)
    membership.add("server", Amendment(charter=fingerprint), between_rounds=True)
    assert (membership.keys, membership.dealing.dealer) == (None, "b")
    with pytest.raises(Refused, match="not sealed to exactly the members"):
        membership.add(
            "b", Keys(dealing=1, evaluation=DIGEST, sealed=dict.fromkeys("abcd", DIGEST)), between_rounds=True
        )


@pytest.mark.parametrize(
    ("author", "record"),
    [
        ("b", Keys(evaluation=DIGEST, sealed=dict.fromkeys("abcd", DIGEST))),
        ("server", Dealing(number=1, dealer="b")),
        ("server", Dealing(number=1, dealer="server")),
    ],
)
def test_only_the_anchor_deals(tmp_path, author, record):
    with pytest.raises(Refused, match="may not"):
        founded(tmp_path, anchor="a").add(author, record, between_rounds=True)
