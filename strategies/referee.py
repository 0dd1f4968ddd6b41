"""What the server must record, given all that is on the ledger.

The server asks the referee what to sign. Each site and the audit ask the same referee whether the
server signed that. A restarted server rebuilds its state from the ledger the same way.
"""

from collections.abc import Container, Mapping
from contextlib import suppress
from typing import Literal

import numpy as np

from ..crypto import gram
from ..crypto.cipher import pairs
from ..crypto.fixed import Floats
from ..proto.charter import Charter
from ..proto.errors import Refused
from ..proto.plugins import PluginFault, code_digest, is_built_in
from ..proto.records import (
    Answer,
    Census,
    Challenge,
    Code,
    End,
    Entry,
    Intake,
    Offer,
    Opening,
    Outcome,
    Probe,
    Ready,
    Scores,
    Sketch,
    Update,
    Vote,
    Weighing,
)
from ..proto.schema import Frozen
from ..proto.transcript import Round, Transcript
from . import rules, start
from .asynchronous import Waiting
from .base import Evidence, State, Strategy, Weights
from .guard import Guarded
from .lobby import Lobby
from .verdict import verdict
from .widths import Widths


class Referee:
    def __init__(self, transcript: Transcript, strategy: Strategy | None, *, explains: bool = False) -> None:
        """Without the strategy's code of a round, it takes that round's choice of sites and qualities on trust."""
        self.transcript, self._explains = transcript, explains
        self.strategy = Guarded(strategy, transcript.charter.terms.strategy.name) if strategy else None
        self.code = code_digest(type(strategy)) if strategy and not is_built_in(type(strategy)) else None
        """A plug-in's hash. A built-in strategy goes by its version."""
        self.unreplayed: set[int] = set()
        """The rounds whose qualities it took on trust."""
        self.reasons: dict[int, dict[str, str]] = {}
        """If it `explains`: by round and site, the strategy's words."""
        self.lobby = (
            Lobby(transcript, self.strategy.asynchronous) if self.strategy and self.strategy.asynchronous else None
        )
        """Only an asynchronous run has one."""
        self._widths = Widths(transcript)
        self._claims: dict[str, Ready | Offer | Update] = {}
        self._misguided: dict[str, int] = {}
        """The last round in which a site was the guide, and no heading came of it. Another then takes over."""
        self._state: State = {}
        self._banned: set[bytes] = set()
        """By signing key, so that a site that is admitted anew starts afresh."""
        self._first_signed: dict[str, tuple[str, int]] = {}
        self._stalls = 0
        self._bound, self._gains = 1.0, list[int]()
        """The next round's."""
        self._last_vetoed: Weights = {}
        self._last_votes: dict[str, Vote] = {}

    @property
    def charter(self) -> Charter:
        return self.transcript.charter

    @property
    def replays(self) -> bool:
        """Whether it has the strategy that is in force."""
        return self.strategy is not None and self.code == self.transcript.code

    @property
    def status(self) -> Literal["finished", "stopped"] | None:
        """How the run ends, once no further round may open."""
        closed, terms = self.transcript.closed, self.charter.terms
        if self._stalls >= min(terms.patience, terms.rounds):
            return "stopped"
        return "finished" if len(closed) >= terms.rounds or (closed and closed[-1][Outcome].passed) else None

    def opening(self) -> Opening:
        if self.status:
            raise Refused("the run is over")
        if self.charter.terms.encryption == "ckks" and not self.transcript.membership.keys:
            raise Refused("no key has been dealt")
        if closed := self.transcript.closed:
            model, parameters = closed[-1][Outcome].model, closed[-1][Opening].parameters
        else:
            model, parameters = start.first_model(self.transcript)
            if not self.lobby:
                ready = self.transcript.run.all(Ready)
                self._follow({site: each for site, each in ready.items() if site in self.charter.members}, 1.0)
        sites, refused = self._eligible(), []
        if self.lobby:
            sites, refused = self.lobby.offering(sites, len(closed) + 1), self.lobby.refused(sites, len(closed) + 1)
        elif self.strategy and self.replays:
            sites = self.strategy.select(self._state, sites, len(closed) + 1)
        return Opening(
            round=len(closed) + 1,
            sites=sites,
            model=model,
            parameters=parameters,
            bound=self._bound,
            gains=self._gains,
            takes_offers=bool(self.lobby),
            refused=refused,
            width=self._widths.opening(sites),
        )

    def waiting(self, connected: Container[str], seconds: float) -> Waiting:
        assert self.lobby
        return self.lobby.waiting(self._eligible(), connected, seconds)

    def is_due(self, waiting: Waiting) -> bool:
        """Whether the strategy would have an asynchronous round open now."""
        assert self.strategy
        return self.strategy.is_due(self._state, waiting)

    def needs_products(self, sites: list[str]) -> bool:
        assert self.strategy
        return self.strategy.needs_products and len(sites) >= rules.fewest_contributors(self.charter)

    def needs_scores(self, round: Round) -> bool:
        return self.charter.terms.scoring == "open" and len(round[Intake].sites) > 2

    def challenge(self, round: Round, seed: str) -> Challenge:
        sites = [site for site in round[Opening].sites if site in round.all(Update)]
        moved = round[Opening].model != self.transcript.rounds[0][Opening].model
        guides = sites if moved and self.strategy and self.strategy.needs_progress else []
        guide = min(guides, key=lambda site: self._misguided.get(site, 0), default=None)
        return Challenge(round=round.number, sites=sites, seed=seed, guide=guide)

    def replay(self, round: Round, site: str) -> str | None:
        """Whose ciphertext a site's update repeats, if anyone's. Encrypting never gives the same bytes twice."""
        author, number = self._first_signed[round.all(Update)[site].payload]
        if self.charter.terms.encryption == "none" or (author, number) == (site, round.number):
            return None
        return f"it replayed the update that {author} signed in round {number}"

    def agreed_products(self, round: Round) -> str | None:
        """The digest of the inner products that count."""
        return rules.decide(self.charter, {site: each.products for site, each in round.all(Answer).items()})

    def agreed_progress(self, round: Round) -> str | None:
        """The digest of the products with the heading, if enough sites vouch for them.

        Only a site with an update in the round can. In an asynchronous round those may be few, and all of them will do.
        """
        said = {site: each.progress for site, each in round.all(Answer).items()}
        if round.offers and round[Intake].progress and len(all_say := {*map(said.get, round[Intake].sites)}) == 1:
            return all_say.pop()
        return rules.decide(self.charter, said) if round[Intake].progress else None

    def weighing(self, round: Round, products: list[int] | None, progress: list[int] | None = None) -> Weighing:
        """The round's weighing, but for the hash of its sum."""
        return self._weigh(round, products, progress)[1]

    def forecast(self, round: Round, examples: dict[str, int], gram: Floats, progress: Floats | None) -> dict[str, int]:
        """The weights that updates with these inner products would get. Anyone who knows the rule can work that out."""
        assert self.strategy
        _, quality = self.strategy.weigh(self._state, self._evidence(round, examples, gram, progress))
        return rules.integer_weights(quality, rules.fewest_contributors(self.charter))

    def outcome(self, round: Round) -> Outcome:
        """The round's outcome, but for its traffic."""
        outcome = verdict(self.charter, round)
        if not (self.lobby and self.strategy):
            return outcome
        paces = self.lobby.paces([site for site in self._eligible() if site not in outcome.banned], round)
        resting = self.strategy.rest(self._state, paces, round.number, self.lobby.fewest)
        return outcome.model_copy(update={"resting": resting})

    def needs_probe(self, round: Round) -> bool:
        """Whether a check has failed that names nobody."""
        return verdict(self.charter, round).cause in ("norm", "products")

    def end(self) -> End:
        if not self.status:
            raise Refused("the run is not over")
        return End(status=self.status, model=self.transcript.closed[-1][Outcome].model)

    def observe(self, entry: Entry) -> None:
        """Judge the entry that the transcript has just taken in, and move on. Raises `Refused`."""
        round = self.transcript.round(entry.record.round)
        match entry.record:
            case Opening() as record:
                # Which offers count, and so help to set the bound, is for the strategy's options to say.
                offered = ["takes_offers", "refused", "bound", "gains"] * (record.takes_offers and not self.strategy)
                expected = self.opening().model_copy(update={"width": self._widths.opening(record.sites)})
                _expect(record, expected, but=[] if self.replays else ["sites", *offered])
            case Census() as record:
                start.check_census(self.transcript, record)
            case Offer() as record if self.lobby and not self.lobby.is_too_old(record, len(self.transcript.rounds) + 1):
                self._follow(self._claims | {entry.author: record}, self._bound)
            case Code() if self.strategy and not self.code:
                raise Refused("the strategy is built in, and has no code to record")
            case Update() as record:
                self._first_signed.setdefault(record.payload, (entry.author, record.round))
            case Challenge() as record:
                _expect(record, self.challenge(round, record.seed), but=[] if self.replays else ["guide"])
            case Intake() as record:
                self._check_intake(round, record)
            case Weighing() as record:
                self._check_weighing(round, record)
            case Probe() if not self.needs_probe(round):
                raise Refused("no check has failed that would call for a probe")
            case Outcome() as record:
                _expect(
                    record, self.outcome(round), but=["bytes_up", "bytes_down", *(() if self.replays else ["resting"])]
                )
                self._close(round, record)
            case End() as record:
                _expect(record, self.end(), but=["milliseconds"])

    def _check_intake(self, round: Round, intake: Intake) -> None:
        opening, updates = round[Opening], round.all(Update)
        if sorted([*intake.sites, *intake.left_out]) != sorted(opening.sites):
            raise Refused("the server does not account for exactly the sites of the round")
        for site in intake.sites:
            if site not in updates or updates[site].model != opening.model:
                raise Refused(f"the server takes in an update that {site} has not signed for this model")
            if replay := self.replay(round, site):
                raise Refused(f"the server takes in the update of {site}, though {replay}")
            if intake.products and not (site in round[Challenge].sites and site in round.all(Sketch)):
                raise Refused(
                    f"the server takes in an update that {site} signed after the challenge, or did not sketch"
                )
        if intake.progress and not (intake.products and round.heading):
            raise Refused("the server records products with a heading that no guide has signed")
        if intake.products and not intake.check_seed:
            raise Refused("the server records inner products without the seed of their check")
        if self.replays and bool(intake.products) != self.needs_products(intake.sites):
            raise Refused("the server records inner products other than the strategy asks for")

    def _check_weighing(self, round: Round, weighing: Weighing) -> None:
        state, expected, evidence = self._weigh(round, weighing.products, weighing.progress)
        _expect(weighing, expected, but=["quality", "weights", "sum"])
        if weighing.quality.keys() != expected.quality.keys() or rules.differing(weighing.quality, expected.quality):
            raise Refused(
                f"the server records quality {weighing.quality}, but the strategy gives {expected.quality}"
                + " (so it would if the plug-in read a clock, a file, hash() or a set's order)" * bool(self.code)
            )
        weights = self._weights(round, weighing.quality)
        if weighing.weights != weights or bool(weights) != bool(weighing.sum):
            raise Refused(f"the server records weights {weighing.weights}, but the rules give {weights}")
        if self._explains and self.strategy and evidence and round.number not in self.unreplayed:
            try:
                self.reasons[round.number] = self.strategy.explain(self._state, evidence)
            except PluginFault as fault:  # it changes no weight, so it need not stop the run
                self.reasons[round.number] = dict.fromkeys(evidence.sites, fault.cause)
        self._state = state

    def _weigh(
        self, round: Round, products: list[int] | None, progress: list[int] | None
    ) -> tuple[State, Weighing, Evidence | None]:
        intake = round[Intake]
        sites, matrix, unfit = intake.sites, np.empty((0, 0)), []
        if intake.products and not rules.enough(self.charter, round.all(Answer)):
            raise Refused("too few sites have decrypted the inner products")
        if self.needs_scores(round) and not rules.enough(self.charter, round.all(Scores)):
            raise Refused("too few sites have tested the updates")
        agreed = self.agreed_products(round) if intake.products else None
        if agreed != (None if products is None else Answer.digest(products)):
            raise Refused("the server records inner products other than those the sites decrypted")
        if self.agreed_progress(round) != (None if progress is None else Answer.digest(progress)):
            raise Refused("the server records products with the heading other than those the sites vouch for")
        along = gram.vector(progress) * round[Opening].bound if progress and len(progress) == len(sites) else None
        if products and len(products) == len(pairs(len(sites))):
            matrix = gram.matrix(products, len(sites))
            within = gram.fit(matrix)
            unfit = [site for site, fits in zip(sites, within, strict=True) if not fits]
            sites, matrix = [site for site in sites if site not in unfit], matrix[np.ix_(within, within)]
            along = None if along is None else along[within]
        elif intake.products:
            sites = []

        fewest = rules.fewest_contributors(self.charter)
        state, quality, evidence = self._state, Weights(), None
        # A plug-in that was mended in this round may now ask for inner products that the round does not have.
        if len(sites) >= fewest and (intake.products or not (self.replays and self.needs_products(sites))):
            examples = {site: round.all(Update)[site].examples for site in sites}
            evidence = self._evidence(round, examples, matrix * round[Opening].bound ** 2, along)
            if self.strategy and self.replays:
                state, given = self.strategy.weigh(state, evidence)
            else:
                state, given = self._take_on_trust(round, evidence), round[Weighing].quality
            quality = {site: given.get(site, 0.0) for site in sites if given or self.replays}
        weighing = Weighing(
            round=round.number,
            products=products,
            progress=progress,
            unfit=unfit,
            quality=quality,
            weights=self._weights(round, quality),
            sum=None,
        )
        return state, weighing, evidence

    def _weights(self, round: Round, quality: Weights) -> dict[str, int]:
        weights = rules.integer_weights(quality, rules.fewest_contributors(self.charter))
        return weights if self._widths.hides(round, weights) else {}

    def _take_on_trust(self, round: Round, evidence: Evidence) -> State:
        """Mended code builds its own state from the rounds before it, and vouches for those where it agrees."""
        state, recorded = self._state, round[Weighing].quality
        if min(recorded.values(), default=0) < 0:
            raise Refused("the server records a negative quality")
        with suppress(PluginFault):
            if self.strategy:
                state, own = self.strategy.weigh(state, evidence)
                if not rules.differing(own, recorded):
                    return state
        self.unreplayed.add(round.number)
        return state

    def _evidence(self, round: Round, examples: dict[str, int], gram: Floats, progress: Floats | None) -> Evidence:
        return Evidence(
            round=round.number,
            rounds=self.charter.terms.rounds,
            members=list(self.charter.members),
            sites=list(examples),
            gram=gram,
            bound=round[Opening].bound,
            claimed_examples=examples,
            progress=progress if self.strategy and self.strategy.needs_progress else None,
            anchor=self.charter.terms.anchor,
            last_votes=self._last_votes,
            last_vetoed=self._last_vetoed,
            staleness={site: round.staleness(site) for site in examples},
            tested={site: each.errors for site, each in round.all(Scores).items() if self.needs_scores(round)},
        )

    def _eligible(self) -> list[str]:
        return [site for site, party in self.charter.members.items() if party.signing_key not in self._banned]

    def _follow(self, claims: Mapping[str, Ready | Offer | Update], bound: float) -> None:
        """Set the next round's bound and gains."""
        norms = {site: claim.norm for site, claim in claims.items() if claim.norm is not None}
        self._claims = {site: claims[site] for site in norms}
        self._bound = rules.next_bound(self.charter, norms, bound)
        self._gains = rules.next_gains(self.charter, {site: claims[site].gains for site in norms if norms[site]})

    def _close(self, round: Round, outcome: Outcome) -> None:
        # The last claim of a site that was not asked still counts, or the one site of a round would set the bound.
        resting = [site for site in self._eligible() if site not in round[Opening].sites and site in self._claims]
        fresh = {site: round.all(Update)[site] for site in round[Intake].sites}
        self._follow({site: self._claims[site] for site in resting} | fresh, round[Opening].bound)
        self._banned.update(self.charter.members[site].signing_key for site in outcome.banned)
        if (challenge := round.get(Challenge)) and challenge.guide and not round[Weighing].progress:
            self._misguided[challenge.guide] = round.number
        self._stalls = 0 if outcome.verdict == "accepted" else self._stalls + 1
        self._last_vetoed = round[Weighing].shares if outcome.verdict == "vetoed" else {}
        self._last_votes = dict(round.all(Vote))
        self._widths.close(round)
        if self.lobby:
            self.lobby.close(round)


def _expect(actual: Frozen, expected: Frozen, *, but: list[str]) -> None:
    for (field, recorded), (_, value) in zip(actual, expected, strict=True):
        if field not in but and recorded != value:
            raise Refused(f"the server records {field} {recorded!r}, but the rules give {value!r}")
