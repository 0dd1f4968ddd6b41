"""A server, a ledger or a site that misbehaves in round 2. Each is a hook for a `Lab`."""

import json
import os
import signal
from contextlib import suppress

from bract.clients import keys, line
from bract.clients.conduct import Conduct
from bract.clients.holding import Holding
from bract.crypto import gram
from bract.crypto.cipher import Calculator
from bract.crypto.ckks import generate_keys
from bract.crypto.counts import PublicKey
from bract.crypto.identity import seal
from bract.ledger.client import LedgerClient
from bract.ledger.entries import sign_entry
from bract.ledger.service import Ledger
from bract.market.provider import Sale
from bract.proto.bract_pb2 import AppendReply, AppendRequest
from bract.proto.charter import Charter
from bract.proto.errors import Refused
from bract.proto.flower import node_id
from bract.proto.membership import Membership
from bract.proto.records import Abstention, Amendment, Code, Proposal, Update, Vote, Weighing
from bract.proto.steps import Step
from bract.proto.transcript import Round, Transcript
from bract.server.convener import Convener
from bract.server.player import Player
from bract.strategies.referee import Referee
from bract.strategies.rules import integer_weights
from hooks import Hook, around


def nth_call(owner, name, number, change):
    """`change(original, *arguments)` stands in for one call."""
    calls = []

    @around(owner, name)
    def _(original, *arguments):
        calls.append(None)
        return change(original, *arguments) if len(calls) == number else original(*arguments)


@Hook
def no_scruples():
    """The party lets through whatever the rules forbid."""
    Charter.check_amends = lambda self, earlier: None
    Membership.approved = property(lambda self: bool(self.proposal))
    for owner, name in ((Referee, "observe"), (Transcript, "add")):

        @around(owner, name)
        def _(original, self, entry):
            with suppress(Refused):
                original(self, entry)


@Hook
def amends_alone(changes):
    """The server enacts a charter that no member has seen."""

    def change(convene, self):
        charter = self._membership.charter
        table = json.loads(charter.text) | {"founding": charter.run, "revision": 1}
        for key, values in changes.items():
            table[key] |= values
        amended = Charter.parse(json.dumps(table))
        self._ledger.decide(lambda: Proposal(charter=amended.text))
        self._ledger.decide(lambda: Amendment(charter=amended.fingerprint))
        convene(self)

    nth_call(Convener, "convene", 2, change)


@Hook
def records_weights(weights):
    @around(Referee, "weighing")
    def _(weighing, self, round, *numbers):
        honest = weighing(self, round, *numbers)
        return honest.model_copy(update={"weights": weights}) if round.number == 2 else honest


@Hook
def swaps_the_code_to_weigh():
    """The server records other code, gives weights of its own under it, and records the true code again."""

    def change(weigh, self, round, updates, answers):
        honest, quality = weigh(self, round, updates, answers), {"trade": 4.0, "evening": 1.0, "plant": 1.0}
        forged = honest.model_copy(update={"quality": quality, "weights": integer_weights(quality, 3)})
        forged = forged.model_copy(update={"sum": self._payloads.keep(self._sum(round, updates, forged))})
        self._ledger.append(Code(digest="0" * 64))
        self._ledger.append(forged)
        return Code(digest=self._referee.code)

    nth_call(Player, "_weigh", 2, change)


@Hook
def sums_with(weights):
    """The server records the strategy's weights, and adds with these."""
    nth_call(Calculator, "weighted_sum", 2, lambda add, self, updates, _: add(self, updates[-len(weights) :], weights))


@Hook
def offers_a_second_sum():
    def change(ask_until, self, kind, step, round: Round, payload):
        second = self._calculator().weighted_sum([self._reload(round)["plant"]], [1024])
        print("replies:", self._roster.ask(Step.VOTE, round.number, [second], until=lambda _: True), flush=True)
        with suppress(Refused):
            self._ledger.decide(lambda: round[Weighing].model_copy(update={"sum": self._payloads.keep(second)}))
        ask_until(self, Vote, step, round, payload)

    nth_call(Player, "_ask_until", 2, change)


@Hook
def forges_products():
    """The last site's update is made to look like the first's."""
    nth_call(Calculator, "products", 2, lambda multiply, self, all, *seeds: multiply(self, [*all[:-1], all[0]], *seeds))


@Hook
def takes_nothing_back():
    @around(Ledger, "__init__")
    def _(start, self, *arguments, **keywords):
        start(self, *arguments, **keywords)
        self._written = True


@Hook
def drops_updates_of(site):
    @around(Ledger, "Append")
    def _(append, self, request, context):
        dropped = f'"author":"{site}","record":{{"round":2,"kind":"update"'.encode() in request.entry
        return AppendReply() if dropped else append(self, request, context)


@Hook
def speaks_for(victim):
    """On the ledger, and in its reply to the server."""

    @around(LedgerClient, "append")
    def _(append, self, record):
        if isinstance(record, Update) and record.round == 2:
            signer = self._identity.model_copy(update={"name": victim})
            forged = sign_entry(signer, self.log.charter, Abstention(round=2, reason="I give up"))
            with suppress(Refused):
                self._try(self.link.stub.Append, AppendRequest(entry=forged))
        return append(self, record)

    @around(line, "to_frames")
    def _(to_frames, message, ahead):
        if (message.metadata.group_id, message.metadata.message_type) == ("2", Step.TRAIN):
            message.metadata.__dict__["_src_node_id"] = node_id(victim)
        return to_frames(message, ahead)


@Hook
def replays_its_update():
    sent = {}
    Conduct.payload = lambda self, steps, encrypt, round: (
        sent[1] if round == 2 else sent.setdefault(round, encrypt(steps))
    )


@Hook
def sends_bytes(count):
    Conduct.payload = lambda self, steps, encrypt, round: bytes(count) if round == 2 else encrypt(steps)


@Hook
def decrypts_falsely():
    nth_call(gram, "disclose", 2, lambda disclose, *arguments: [value + 1 for value in disclose(*arguments)])


@Hook
def deals_unmatched_keys():
    keys.generate_keys = lambda: (generate_keys()[0], generate_keys()[1])


@Hook
def shares_another_model():
    def snapshot(self, member):
        return [
            seal(
                self._learner.pack(self._learner.first_model),
                self._transcript.charter.members[member],
                purpose=self._purpose,
            )
        ]

    Holding.snapshot = snapshot


@Hook
def vanish_from_a_sale():
    @around(Sale, "reply")
    def _(reply, self):
        return os.kill(os.getpid(), signal.SIGKILL) if len(self._deal.queries) > 1 else reply(self)


@Hook
def miscount():
    @around(PublicKey, "encrypt")
    def _(encrypt, self, counts, form):
        return encrypt(self, counts, form) if counts.ndim == 2 else b"nothing of the kind"
