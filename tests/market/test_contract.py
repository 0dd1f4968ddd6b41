from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bract.proto.contract import Contract
from bract.proto.errors import Refused
from bract.proto.trades import (
    Appraisal,
    Commitment,
    Disclosure,
    Lapse,
    Listing,
    Objection,
    Policy,
    Purchase,
    Query,
    Reply,
    Schema,
)
from support import make_charter

HASH, OTHER = "0" * 64, "1" * 64
TABLE = Schema(columns={"x": "number", "y": "text"}, target="z", classes=["p", "q"])
OF = {"purchase": HASH}
SEALED = {"b": HASH, "c": HASH}


@pytest.fixture(scope="module")
def charter(tmp_path_factory):
    return make_charter(tmp_path_factory.mktemp("market"), market={"credits": 1500, "bonus": 10, "threshold": 1})[0]


def opened(charter, table=TABLE, trees=1, **policy):
    contract = Contract(charter.terms.market)
    for name, price in (("b", 100), ("c", 50)):
        listing = Listing(table=TABLE, rows=9, file=HASH, price=price, policy=Policy(**policy), number=0)
        contract.add(name, listing, charter)
    listings = {name: each.digest for name, each in contract.listings.items()}
    contract.add("a", Purchase(**OF, listings=listings, table=table, trees=trees, key=HASH, evaluation=HASH), charter)
    return contract


def steps(after=70, said=None):
    def appraisal(after, **contributions):
        return Appraisal(**OF, rows=100, before=50, after=after, contributions=contributions)

    return [
        ("a", Query(**OF, level=0, sealed=SEALED)),
        *((name, Reply(**OF, level=0, totals=HASH, counts=HASH)) for name in "bc"),
        ("a", Commitment(**OF, before=HASH, after=HASH)),
        ("a", Disclosure(**OF, sealed=SEALED)),
        ("a", appraisal(after, b=3, c=1)),
        ("b", appraisal(after, b=3)),
        ("c", said or appraisal(after, c=1)),
    ]


@pytest.mark.parametrize(
    ("played", "balances"),
    [
        (steps(), (1150, 1750, 1600)),
        (steps(after=51), (1350, 1600, 1550)),  # at the threshold
        (steps(after=20), (1350, 1600, 1550)),
        (steps(said=Appraisal(**OF, rows=100, before=50, after=99, contributions={"c": 1})), (1200, 1750, 1550)),
        (steps(said=Appraisal(**OF, rows=100, before=50, after=70, contributions={"c": 9})), (1200, 1750, 1550)),
        (steps(said=Objection(**OF, reason="no")), (1200, 1750, 1550)),
        ([*steps()[:-1], ("server", Lapse(**OF, party="c"))], (1250, 1750, 1500)),
        ([*steps()[:3], ("server", Lapse(**OF, party="a"))], (1350, 1600, 1550)),
        ([("server", Lapse(**OF, party="a"))], (1500, 1500, 1500)),
    ],
)
def test_the_contract_pays_by_the_papers_table(charter, played, balances):
    contract = opened(charter)
    assert (contract.balance("a"), contract.in_escrow("a")) == (350, 1150)
    for author, record in played:
        with pytest.raises(Refused):
            contract.add("server", contract.deals[HASH].due(), charter)
        contract.add(author, record, charter)
    due = contract.deals[HASH].due()
    with pytest.raises(Refused, match="the contract gives"):
        contract.add("server", due.model_copy(update={"refund": due.refund + 1}), charter)
    contract.add("server", due, charter)
    with pytest.raises(Refused, match="not open"):
        contract.add("server", due, charter)
    assert tuple(map(contract.balance, "abc")) == balances


@given(st.lists(st.tuples(st.integers(0, 12), st.sampled_from([None, None, *"abc"])), max_size=60))
def test_no_order_of_records_makes_or_loses_a_credit(charter, picks):
    contract = opened(charter)
    again = contract.deals[HASH].purchase.model_copy(update={"purchase": OTHER})
    moves = [*steps(), *(("server", Lapse(**OF, party=name)) for name in "abc"), ("a", again)]
    for pick, forger in picks:
        author, record = moves[pick] if pick < len(moves) else ("server", contract.deals[HASH].due())
        with suppress(Refused):
            contract.add(forger or author, record, charter)
        assert min(map(contract.balance, "abc")) >= 0
        assert sum(contract.balance(name) + contract.in_escrow(name) for name in "abc") == 4500


def test_an_overdraft_a_second_tree_and_an_early_disclosure_are_refused(charter):
    contract = opened(charter)
    with pytest.raises(Refused, match="needs 1,150 credits in escrow, and a has 350"):
        contract.add("a", contract.deals[HASH].purchase.model_copy(update={"purchase": OTHER}), charter)
    for author, record in steps()[:3]:
        contract.add(author, record, charter)
    for author, record in (steps()[0], steps()[4]):
        with pytest.raises(Refused, match="may not sign"):
            contract.add(author, record, charter)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"buyers": ["c"]}, "policy of b refuses: its rule `buyers`"),
        ({"trees": 2}, "rule `trees` allows 1"),
        ({"table": TABLE.model_copy(update={"classes": ["0", "1"]})}, "none of its classes"),
        (
            {"table": TABLE.model_copy(update={"columns": {"x": "text", "w": "number"}})},
            "lacks 'w'.*'y' too.*'x' is number",
        ),
    ],
)
def test_a_refused_purchase_names_the_rule_or_the_columns(charter, options, words):
    with pytest.raises(Refused, match=words):
        opened(charter, **options)
