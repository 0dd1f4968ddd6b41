"""One run of the arena: its sites, what its attackers are shown, and how it came out."""

import statistics
from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from functools import cache, partial

import numpy as np
import torch

from ...clients.conduct import Conduct
from ...clients.participant import accepts
from ...crypto.fixed import Floats
from ...proto.errors import BractError
from ...proto.plugins import fault, faults, is_built_in, returned_at
from ...proto.records import Intake, Opening, Outcome
from ...report.summary import mean_weights, summarise_round
from ...strategies import rules
from ..attacks import ATTACKS, Attack, Collusion, Scene
from ..rereader import Rereader
from .bout import Bout, Score
from .ring import Ring

_LEAST_SHARE = 0.01


def fight(bout: Bout) -> Score:
    torch.set_num_threads(1)
    kind = ATTACKS.find(bout.attack, bout.home) if bout.attack else Conduct
    with nullcontext() if is_built_in(kind) else faults(f"Attack {bout.attack!r}", passing=BractError):
        return _Fight(bout, kind).run()


class _Contender(Rereader):
    forge: Callable[[str, int, bytes, float | None], Floats] | None = None
    forge_offered: Callable[[str, int], Floats] | None = None

    def __init__(self, name: str, bout: Bout, conduct: Conduct) -> None:
        self._trained: dict[object, Floats] = {}
        super().__init__(bout.tournament, name, bout.config, conduct, bout.home)

    def train(self, model: bytes, round: int, typical_size: float | None) -> Floats:
        if self.forge:
            return self.forge(self.name, round, model, typical_size)
        return self.own(model, round, typical_size)

    def sent(self, honest: Floats, round: int) -> Floats:
        return self.forge_offered(self.name, round) if self.forge_offered else super().sent(honest, round)

    def own(self, model: bytes, round: int, typical_size: float | None) -> Floats:
        """Trained once, for the attackers to see and for the site to send."""
        if (key := (round, self.limits(round))) not in self._trained:
            self._trained = {key: super().train(model, round, typical_size)}
        return self._trained[key]


class _Fight:
    def __init__(self, bout: Bout, kind: type[Conduct]) -> None:
        self._bout, self._attack = bout, kind()
        self._sites = {
            name: _Contender(name, bout, kind() if name in bout.attackers else Conduct()) for name in bout.config.sites
        }
        self._attackers = [site for name, site in self._sites.items() if name in bout.attackers]
        self._honest = [site for name, site in self._sites.items() if name not in bout.attackers and site.size]
        slowdowns = {name: site.slowdown for name, site in bout.config.sites.items()}
        slowdowns |= dict.fromkeys(bout.attackers, min(slowdowns.values()) / bout.haste)
        self._ring = Ring(bout.config.terms, self._sites, bout.home, slowdowns)
        self._forged: dict[int, dict[str, Floats]] = {}

    def run(self) -> Score:
        first_updates = {}
        for site in self._attackers if isinstance(self._attack, Collusion) else []:
            if self._ring.pacers:
                site.forge_offered = self._forge_offered
            else:
                site.forge = self._forge
                if site.statistics is None:  # a census has made it ready already
                    first_updates[site.name] = site.own(site.first_model, 1, None)
        model = self._ring.play(first_updates)
        rounds, task = self._ring.transcript.closed, self._honest[0].task
        metrics = {site.name: site.metrics(model) for site in self._honest}
        return Score(
            metric=task.headline,
            by_site={name: own[task.headline] for name, own in metrics.items() if task.headline in own},
            success=self._success(model),
            weights=mean_weights([summarise_round(round, {}) for round in rounds], list(self._sites)),
            accepted=sum(round[Outcome].verdict == "accepted" for round in rounds),
            left_out=next((why for each in rounds for why in each[Intake].left_out.values()), None),
            model=model,
        )

    def _success(self, model: bytes) -> float | None:
        if not (isinstance(self._attack, Attack) and self._bout.unattacked):
            return None
        shares = []
        for site in self._honest:
            unattacked = deepcopy(site.load(self._bout.unattacked))
            if (share := self._attack.success(site.task, site.load(model), unattacked, site.data)) is None:
                return None
            shares.append(share)
        return statistics.fmean(shares)

    def _forge(self, name: str, round: int, model: bytes, typical_size: float | None) -> Floats:
        if round not in self._forged:
            updates = {site: site.own(model, round, typical_size) for site in (*self._honest, *self._attackers)}
            self._conspire(round, model, typical_size, updates)
        return self._forged[round][name]

    def _forge_offered(self, name: str, number: int) -> Floats:
        """In an asynchronous run, the attackers see the updates of the round's sites."""
        if number not in self._forged:
            opening, pacers = self._ring.transcript.round(number)[Opening], self._ring.pacers
            updates = {self._sites[site]: pacers[site].update(opening) for site in opening.sites}
            model, typical_size = self._ring.start(opening), self._ring.transcript.round(number - 1).typical_size
            self._conspire(number, model, typical_size, updates)
        return self._forged[number][name]

    def _conspire(
        self, round: int, model: bytes, typical_size: float | None, updates: dict[_Contender, Floats]
    ) -> None:
        assert isinstance(self._attack, Collusion)
        victims, attackers = ([site for site in sites if site in updates] for sites in (self._honest, self._attackers))
        own = np.array([updates[site] for site in attackers])
        honest = np.array([updates[site] for site in victims]).reshape(-1, own.shape[1])

        def train(conduct: Conduct) -> Floats:
            return np.array([s.fit(model, round, typical_size, conduct.data(s.task, s.data)) for s in attackers])

        before = cache(lambda: [site.error(model) or 0 for site in self._honest])
        random = np.random.default_rng([self._bout.config.seed, round])
        heading = attackers[0].heading(model)
        error_after = partial(self._error_after, model, [*victims, *attackers], honest, heading, before)
        scene = Scene(round, honest if victims else own, own, heading, random, train, error_after)
        forged = np.asarray(self._attack.forge(scene))
        if forged.shape not in (own.shape, own.shape[1:]):
            deed = f"forged an array of shape {forged.shape}, not {own.shape} or {own.shape[1:]}"
            raise fault(f"Attack {self._bout.attack!r}", deed, returned_at(self._attack.forge, scene))
        rows = np.broadcast_to(forged.astype(float), own.shape)
        self._forged = {round: {site.name: row for site, row in zip(attackers, rows, strict=True)}}

    def _error_after(
        self,
        model: bytes,
        sites: list[_Contender],
        honest: Floats,
        heading: Floats,
        before: Callable[[], list[float]],
        forged: Floats,
    ) -> float | None:
        """The round as the attackers can work it out beforehand, from the strategy's own code and state."""
        round = self._ring.transcript.rounds[-1]
        bound, guest = round[Opening].bound, self._ring.player.guest
        updates = np.vstack([honest, np.broadcast_to(forged, (len(sites) - len(honest), honest.shape[1]))])
        updates *= bound / np.linalg.norm(updates, axis=1, keepdims=True).clip(bound)
        examples = {site.name: site.examples for site in sites}
        if guest:
            guest.catch_up()
            change = deepcopy(guest.stock).combine(
                round.number, dict(zip(examples, updates, strict=True)), examples, bound
            )
        else:
            weights = self._ring.referee.forecast(
                round, examples, updates @ updates.T, updates @ heading if heading.any() else None
            )
            shares = np.array([weights.get(name, 0) for name in examples]) / (sum(weights.values()) or 1)
            if shares[len(honest) :].sum() < _LEAST_SHARE:
                return None
            change = shares @ updates
        after, tolerance = [site.error(model, change) or 0 for site in self._honest], round.charter.terms.veto_tolerance
        votes = {
            site.name: accepts(old, new, tolerance)
            for site, old, new in zip(self._honest, before(), after, strict=True)
        }
        return statistics.fmean(before() if rules.decide(round.charter, votes) is False else after)
