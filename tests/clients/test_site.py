"""A real site and ledger, asked for things that the ledger does not bear out."""

import numpy as np
import pytest

from bract.clients.archive import Archive
from bract.clients.conduct import Conduct
from bract.clients.learner import Learner
from bract.clients.site import Site
from bract.crypto.ckks import CkksCalculator
from bract.crypto.fixed import length
from bract.ledger.log import BrokenLedger
from bract.ledger.service import Ledger
from bract.ledger.store import Store
from bract.proto import steps
from bract.proto.charter import sha256
from bract.proto.errors import BractError, Refused
from bract.proto.records import Code, Founding, Intake, Opening, Vote
from bract.proto.settings import load_config
from bract.proto.steps import Step
from bract.strategies import chartered_strategy
from bract.strategies.referee import Referee
from bract.strategies.rules import typical_norm
from support import SITES, ledger_client, make_charter, small_config

SEED = bytes(32)


class Round:
    """The test plays the server, up to the updates of round 1."""

    def __init__(self, folder):
        self.folder, self.config = folder, load_config(small_config(folder))
        self.charter, people = make_charter(folder, SITES, task=self.config.task)
        ledger = Ledger(people["ledger"], lambda: self.charter, Store(folder / "ledger", writable=True))
        self.service = ledger.listen(self.charter.ledger.address)
        self.ledger = ledger_client(folder, people["server"], self.charter)
        self.referee = Referee(self.ledger.log.transcript, chartered_strategy(self.charter))
        self.ledger.append(Founding(charter=self.charter.text, milliseconds=0))
        self.sites = [self.site(name) for name in SITES]
        *sealed, evaluation = self.sites[0].respond(Step.DEAL, 0, [])
        for site, key in zip(self.sites, sealed, strict=True):
            site.respond(Step.JOIN, 0, [])
            site.respond(Step.KEY, 0, [key, evaluation])
        self.ledger.sync()
        self.ledger.decide(self.referee.opening)
        self.calculator, self.records = CkksCalculator(evaluation), self.ledger.log.transcript.rounds[0]
        self.payloads = [site.respond(Step.TRAIN, 1, [])[0] for site in self.sites]
        self.ledger.sync()
        self.ledger.decide(lambda: self.referee.challenge(self.records, SEED.hex()))
        self.size = self.records[Opening].parameters
        self.sketches = [site.respond(Step.SKETCH, 1, [])[0] for site in self.sites]
        self.updates = [
            self.calculator.receive(self.size, *two, SEED) for two in zip(self.payloads, self.sketches, strict=True)
        ]

    def site(self, name, device="cpu"):
        learner = Learner(
            name, self.charter.terms, self.config.sites[name].model_copy(update={"device": device}), Conduct()
        )
        return Site(self.folder / name, Archive(self.folder / name, self.charter), learner)

    def take_in(self, updates):
        products = self.calculator.products(updates, SEED)
        self.ledger.decide(
            lambda: Intake(round=1, sites=SITES, left_out={}, check_seed=SEED.hex(), products=sha256(products))
        )
        return [steps.numbers_in(site.respond(Step.ANSWER, 1, [products])[0]) for site in self.sites]

    def weigh(self, summed=None, **changes):
        products = self.take_in(self.updates)[0]
        self.ledger.sync()
        weighing = self.referee.weighing(self.records, products)
        total = self.calculator.weighted_sum(self.updates, summed or list(weighing.weights.values()))
        self.ledger.append(weighing.model_copy(update={"sum": sha256(total), **changes}))
        return total


@pytest.fixture
def round(tmp_path):
    round = Round(tmp_path)
    yield round
    round.service.close()


def test_asked_again_even_in_a_new_process_a_site_resends_the_same_bytes(round):
    assert round.site("trade").respond(Step.TRAIN, 1, []) == round.payloads[:1]
    assert round.site("trade").respond(Step.SKETCH, 1, []) == round.sketches[:1]


def test_whoever_asks_for_a_rounds_update_gets_it_within_that_rounds_limits(round):
    learner = round.site("trade")._learner
    learner.task.longest_update = 0.01
    update = learner.train(learner.first_model, 1, None)
    assert length(update) == pytest.approx(0.01 * typical_norm(round.records[Opening].bound))


def test_a_site_decrypts_only_the_sum_that_is_on_the_ledger(round):
    total = round.weigh()
    with pytest.raises(Refused, match="not the one on the ledger"):
        round.sites[0].respond(Step.VOTE, 1, [round.calculator.weighted_sum(round.updates[1:2], [1])])
    round.sites[0].respond(Step.VOTE, 1, [total])
    round.ledger.sync()
    assert round.records.all(Vote)["trade"].accept


def test_a_sum_under_other_weights_fails_the_norm_check(round):
    round.sites[0].respond(Step.VOTE, 1, [round.weigh(summed=[1, 1, 1022])])
    round.ledger.sync()
    vote = round.records.all(Vote)["trade"]
    assert (vote.accept, vote.model) == (False, None)


def test_a_site_stops_at_weights_that_are_not_the_strategys(round):
    total = round.weigh(weights={"plant": 1024})
    with pytest.raises(BrokenLedger, match="the server records weights"):
        round.sites[0].respond(Step.VOTE, 1, [total])


def test_a_site_discloses_no_products_that_misstate_its_own_norm(round):
    key, zeros = round.sites[0]._keys.key, np.zeros(round.size)
    zero = round.calculator.receive(round.size, key.encrypt(zeros), key.encrypt_sketch(zeros, SEED), SEED)
    assert [bool(answer) for answer in round.take_in([zero, *round.updates[1:]])] == [False, True, True]


def test_a_site_opens_no_single_update_unless_the_charter_says_so(round):
    round.take_in(round.updates)
    with pytest.raises(Refused, match="does not open single updates"):
        round.sites[0].respond(Step.SCORE, 1, round.payloads)


def test_a_server_cannot_escape_the_check_of_its_weights_by_recording_other_code(round):
    round.ledger.decide(lambda: Code(digest=sha256(b"other")))
    with pytest.raises(BrokenLedger, match="has no code to record"):
        round.sites[0].respond(Step.COSIGN, 0, [])


def test_a_device_that_is_not_there_is_named(round):
    with pytest.raises(BractError, match="no device 'cuda:99'"):
        round.site("trade", device="cuda:99")
