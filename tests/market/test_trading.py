"""A market of real processes."""

import json
import signal
import subprocess

import numpy as np
import pytest

import cheats
import hooks
from bract import federation
from bract.audit import audit
from bract.decisions import predict
from bract.federation import market
from bract.market.grower import grow
from bract.market.model import Model
from bract.market.questions import answers_of
from bract.market.requestor import Requestor
from bract.market.sheet import Sheet
from bract.market.trader import Trader
from bract.proto.errors import BractError
from bract.proto.trades import Objection, Purchase, Reply, Settlement
from bract.tasks.training import TableOptions
from lab import FOUR, Lab
from roads import reactions, saved
from support import BRACT, wait_for

BUYER, *SELLERS = FOUR


def graded(count, seed, wrong=0.0):
    table, random = reactions(count, seed), np.random.default_rng(seed)
    grades = np.where(
        random.random(count) < wrong, random.integers(3, size=count), np.digitize(table.pop("yield"), [1, 2])
    )
    return table.assign(grade=np.array(["low", "medium", "<high>"])[grades])


class Fair(Lab):
    def __init__(self, root, **terms):
        super().__init__(root, FOUR, **{"market.threshold": 0.1} | terms)
        for seed, name in enumerate([*FOUR, "test"]):
            saved(graded(40 if name == BUYER else 300, seed), self.root / f"{name}.csv")

    def arguments(self, name, charter=None):
        if name not in FOUR:
            return super().arguments(name)
        own = ["buy", "--test", self.root / "test.csv", "--out", self.root / "out"] if name == BUYER else ["offer"]
        return ["market", *own, *super().arguments(name, charter)[1:], "--target", "grade"]

    def open(self, **hooks):
        self.hooks |= hooks
        for name in ("ledger", "server", *SELLERS):
            self.start(name)

    def is_open(self):
        return all("offers" in self.output(name) for name in SELLERS)

    def call(self, function, **options):
        return function(self.root / BUYER, charter=self.hub / "charter.json", accept=self.first.fingerprint, **options)

    def buy(self, data=f"{BUYER}.csv", **options):
        files = {"data": self.root / data, "test": self.root / "test.csv", "out": self.root / "out"}
        return self.call(market.buy, target="grade", **files, **options)[1]


def test_a_simulated_purchase_gives_the_pooled_tree_and_pays_by_quality(tmp_path):
    parts = {"own": graded(60, 0), "good": graded(900, 1), "poor": graded(900, 2, 0.4), "random": graded(300, 3, 1)}
    paths = {name: saved(table, tmp_path / f"{name}.csv") for name, table in (parts | {"test": graded(500, 4)}).items()}
    command = [*BRACT, "market", "simulate", "--requestor", paths["own"], "--test", paths["test"], "--target", "Grade"]
    command += [word for name in ("good", "poor", "random") for word in ("--provider", paths[name])]
    subprocess.run([*command, "--fewest-rows", "0", "--out", (out := tmp_path / "out")], check=True)
    summary, model = json.loads((out / "summary.json").read_text()), Model.read(out / "trees.safetensors")
    paid = summary["payments"]
    assert (
        summary["accuracy_after"] > summary["accuracy_before"] + 0.02
        and paid["good"] > paid["poor"] > paid["random"] == 100
    )
    assert (predict(out, paths["test"])["label"] == graded(500, 4)["grade"]).mean() == summary["accuracy_after"]

    sheets = [Sheet.read(paths[name], "grade", TableOptions()) for name in parts]
    answers = np.vstack([answers_of(sheet, model.brief.questions) for sheet in sheets])
    pooled = grow(answers, np.concatenate([sheet.numbered(model.brief.classes) for sheet in sheets]), 3).forest()
    assert Model(model.brief, *pooled).to_bytes() == model.to_bytes() and len(model.rules) > 10

    assert f"own: {100_000 - sum(paid.values()):,}" in audit(out).findings and "1 of its 1 blocks" in str(audit(out))
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<svg" in page and "THEN &lt;high&gt;" in page and "<high>" not in page


def test_a_purchase_outlives_a_kill_of_each_party_at_each_step_and_pays_once(tmp_path):
    (marks := tmp_path / "marks").mkdir()
    dying = (BUYER, SELLERS[0], "server")

    def revive(done):
        for name in (
            name for name in dying if name in fair.processes and fair.processes[name].exitcode == -signal.SIGKILL
        ):
            fair.start(name)
        return done()

    with Fair(tmp_path) as fair:
        fair.open(**{name: [hooks.die_at_every_step(marks, name, (0,), cosigning=False)] for name in dying})
        wait_for(lambda: revive(fair.is_open), 30)
        fair.start(BUYER)
        wait_for(lambda: revive(lambda: fair.processes[BUYER].exitcode not in (None, -signal.SIGKILL)), 45)
        assert fair.exit_status(BUYER) == 0
        balances = fair.call(market.balances)
    ((_, settlement),) = fair.records(Settlement)
    assert len(fair.records(Purchase)) == 1 and min(settlement.bonuses.values()) > 0
    assert balances[BUYER] == (100_000 - sum(settlement.payments.values()), 0)
    assert {
        f"{BUYER} after purchase",
        f"{BUYER} after appraisal",
        f"{SELLERS[0]} before reply",
        "server after settlement",
    } <= {mark.name for mark in marks.iterdir()}


def test_bad_purchases_move_no_money_and_bad_providers_get_no_bonus(tmp_path, monkeypatch):
    honest, gone, junk = SELLERS
    with Fair(tmp_path, deadline=2) as fair:
        fair.open(**{gone: [cheats.vanish_from_a_sale()], junk: [cheats.miscount()]})
        wait_for(fair.is_open, 30)
        assert {name: each.rows for name, each in fair.call(market.listings).items()} == dict.fromkeys(SELLERS, 300)
        with pytest.raises(BractError, match=r"Nothing was bought.*rule `trees`"):
            fair.buy(trees=3)
        saved(graded(40, 0).rename(columns={"heat": "warmth"}), tmp_path / "other.csv")
        with pytest.raises(BractError, match=r"lacks 'warmth'.*'heat' too"):
            fair.buy("other.csv")
        assert not fair.records(Purchase)

        receipt = fair.buy()
        assert (receipt.payments[gone], receipt.payments[junk]) == (0, 100) and receipt.providers[honest].bonus > 0
        assert "refunded" in receipt.providers[gone].note

        # A requestor that splits the root a second time is after a second tree; and it may read only its own replies.
        ask, fetched = Requestor._ask, []

        def greedy(self, deal, number, level, widths, brief):
            if number == 2:
                level.parents[0] = 0
                with pytest.raises(BractError, match="not for"):
                    Trader.get(self._trader, deal, deal.queries[0].sealed[honest])
                fetched.append(number)
            ask(self, deal, number, level, widths, brief)

        monkeypatch.setattr(Requestor, "_ask", greedy)
        (tmp_path / "out").rename(tmp_path / "first")
        assert fair.buy(providers=[honest]).payments == {honest: 100} and fetched
        (objection,) = [each for name, each in fair.records(Objection) if name == honest]
        assert "splits a node twice" in objection.reason
        assert max(reply.level for _, reply in fair.records(Reply) if reply.purchase == objection.purchase) == 1

        fair.processes[honest].terminate()
        assert fair.exit_status(honest) == 0 and honest not in fair.call(market.listings)


def test_members_that_only_look_can_admit_a_newcomer(tmp_path):
    with Fair(tmp_path) as fair:
        fair.start("ledger"), fair.start("server"), fair.call(market.balances)
        amended = federation.admit(fair.hub, [fair.enroll("late")])
        fair.hear("server", "adds late")
        for name in FOUR[:3]:
            market.listings(tmp_path / name, charter=fair.give(name, fair.first)[1], accept=fair.first.fingerprint)
            federation.approve(tmp_path / name, charter=fair.hub / "charter.json", accept=amended.fingerprint)
            market.listings(tmp_path / name)
        found = market.balances(tmp_path / "late", charter=fair.hub / "charter.json", accept=amended.fingerprint)
    assert found["late"] == (100_000, 0)
