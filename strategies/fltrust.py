"""Strategy `fltrust`."""

from ..proto.config import Terms
from ..proto.errors import BractError
from .base import Evidence, State, Strategy, Weights


class FLTrust(Strategy):
    """Trust each update by its cosine with the anchor's, and scale it to that length (Cao et al., 2021)."""

    def weigh(self, state: State, evidence: Evidence) -> tuple[State, Weights]:
        if evidence.anchor not in evidence.sites:
            return state, {}
        root, norms = evidence.sites.index(evidence.anchor), evidence.norms
        # The round makes weights add up to 1, so an all but empty update would otherwise crowd out the rest.
        return state, evidence.by_site(evidence.cosines[root].clip(0) * (norms[root] / norms).clip(max=2))

    def explain(self, state: State, evidence: Evidence) -> dict[str, str]:
        if evidence.anchor not in evidence.sites:
            return dict.fromkeys(evidence.sites, "The anchor gave no update to compare with.")
        root = evidence.sites.index(evidence.anchor)
        return {
            site: f"Its update has a cosine of {cosine:.2f} with the anchor's, and {size:.1f} times its length."
            + " One that does not go the anchor's way gets no weight." * bool(cosine <= 0)
            for site, cosine, size in zip(
                evidence.sites, evidence.cosines[root], evidence.norms / evidence.norms[root], strict=True
            )
        }

    def check(self, terms: Terms) -> None:
        if not terms.anchor:
            raise BractError("Strategy 'fltrust' needs an anchor.", 'Name a site that all trust: anchor = "north".')
